"""Balance Gymnasium's CartPole with an exported graph. It needs onnxruntime, and not rlapps.

rlapps train classic/cartpole
rlapps export classic-cartpole -o cartpole.onnx
python examples/run_onnx.py cartpole.onnx
"""

import os
import sys

import gymnasium


def main(path: str) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read at import.
    import onnxruntime

    policy, env = onnxruntime.InferenceSession(path), gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=0)
    steps, done = 0, False
    while not done:
        actions, valid = policy.run(["action", "valid"], {"observation": observation[None]})
        if not valid[0]:
            sys.exit(f"The policy refuses the observation {observation}.")
        observation, _, terminated, truncated, _ = env.step(actions[0])
        steps, done = steps + 1, terminated or truncated
    print(f"The pole stayed up for {steps} steps.")


if __name__ == "__main__":
    main(sys.argv[1])
