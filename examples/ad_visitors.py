"""Simulated visitors to a shop, which asks an rlapps server which ad to show them.

python examples/ad_visitors.py 20000 --url http://127.0.0.1:8000
"""

import argparse
import json
import random
import time
from typing import Any
from urllib.request import Request, urlopen

TOPICS = ["cars", "fashion", "finance", "food", "games", "travel"]
ADS = [
    {"id": f"{topic}-{form}", "topic": topic, "format": form, "discount": discount}
    for topic in TOPICS
    for form, discount in (("banner", 0.0), ("video", 0.1))
]
AT_ONCE = 250


def click_prob(visitor: dict[str, Any], ad: dict[str, Any]) -> float:
    """What the server does not know."""
    interested = ad["topic"] == visitor["interest"]
    suits_the_screen = (ad["format"] == "video") == (visitor["device"] == "phone")
    return (0.15 if interested else 0.02) * (1.5 if suits_the_screen else 0.7)


def call(url: str, body: Any = None) -> Any:
    with urlopen(Request(url, None if body is None else json.dumps(body).encode())) as reply:
        return json.load(reply)


def visit(url: str, name: str, count: int) -> int:
    """Returns the clicks. Only they are reported: a decision with no reward counts as 0."""
    visitors = [
        {"interest": random.choice(TOPICS), "device": random.choice(["phone", "desktop"])}
        for _ in range(count)
    ]
    offers = [random.sample(ADS, 4) for _ in visitors]
    reply = call(f"{url}/v1/policies/{name}/act", {"observations": visitors, "candidates": offers})
    by_id = {ad["id"]: ad for ad in ADS}
    shown = zip(visitors, reply["actions"], reply["decision_ids"], strict=True)
    clicked = [id for visitor, ad, id in shown if random.random() < click_prob(visitor, by_id[ad])]
    if logged := [id for id in clicked if id]:
        call(f"{url}/v1/rewards", {"decision_ids": logged, "rewards": [1] * len(logged)})
    return len(clicked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("visitors", type=int)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--name", default="shop")
    given = parser.parse_args()
    batches = [min(AT_ONCE, left) for left in range(given.visitors, 0, -AT_ONCE)]
    clicks = sum(visit(given.url, given.name, count) for count in batches)
    served = call(f"{given.url}/v1/policies/{given.name}")
    time.sleep(min(served["reward_window_seconds"], 5))  # Until these count for learning.
    print(f"{served['policy']} had a click rate of {clicks / given.visitors:.3f}")


if __name__ == "__main__":
    main()
