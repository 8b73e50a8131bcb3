"""Balance Gymnasium's CartPole by asking a running server for each push.

rlapps train classic/cartpole
rlapps serve classic-cartpole &
python examples/call_server.py http://127.0.0.1:8000 classic-cartpole
"""

import json
import os
import sys
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import gymnasium


def act(server: str, name: str, request: dict[str, Any]) -> Any:
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("RLAPPS_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    call = Request(f"{server}/v1/policies/{name}/act", json.dumps(request).encode(), headers)
    try:
        with urlopen(call, timeout=10) as response:
            return json.load(response)
    except HTTPError as error:
        sys.exit(f"{error.code}: {json.load(error)['detail']}")


def main(server: str, name: str) -> None:
    env = gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=0)
    steps, done, state = 0, False, None
    while not done:
        # A policy with memory needs its state back; one without it returns null.
        request = {"observation": observation.tolist(), "state": state, "start": steps == 0}
        reply = act(server, name, request)
        observation, _, terminated, truncated, _ = env.step(reply["action"])
        steps, done, state = steps + 1, terminated or truncated, reply["state"]
    print(f"{reply['policy']} kept the pole up for {steps} steps.")


if __name__ == "__main__":
    main(*sys.argv[1:])
