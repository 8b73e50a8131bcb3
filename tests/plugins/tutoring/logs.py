"""Logs from learners whose true parameters are known, made without the plugin's own simulators."""

import random
from datetime import UTC, datetime, timedelta

import fsrs
import numpy as np

# Prior, learn, guess and slip.
SKILLS = {
    "Add": (0.3, 0.2, 0.2, 0.1),
    "Carry": (0.1, 0.35, 0.1, 0.15),
    "Décimal, long": (0.5, 0.1, 0.3, 0.05),
}


def answers(learners=300, each=24, forget=0.0, skills=SKILLS, seed=0):
    """Rows of learner, skill and correct."""
    rng, rows = random.Random(seed), []
    for number in range(learners):
        known = {skill: rng.random() < rates[0] for skill, rates in skills.items()}
        for _ in range(each):
            skill = rng.choice(list(skills))
            _, learn, guess, slip = skills[skill]
            correct = rng.random() < (1 - slip if known[skill] else guess)
            rows.append((f"pupil-{number:04}-qzx", skill, int(correct)))
            learned = not known[skill] and rng.random() < learn
            known = {name: was and rng.random() >= forget for name, was in known.items()}
            known[skill] |= learned
    return rows


def write(path, header, rows, separator=","):
    def cell(value):
        return f'"{value}"' if separator in str(value) else str(value)

    lines = [header.replace(",", separator), *(separator.join(map(cell, row)) for row in rows)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def reviews(cards=150, each=8, weights=fsrs.scheduler.DEFAULT_PARAMETERS, seed=0):
    """Rows of card, rating, time and milliseconds; and what `fsrs` expected before each."""
    rng, scheduler = random.Random(seed), fsrs.Scheduler(weights, enable_fuzzing=False)
    rows, probs = [], []
    for number in range(cards):
        card = fsrs.Card(card_id=number)
        now = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=rng.randrange(200), seconds=number)
        for review in range(each):
            prob = scheduler.get_card_retrievability(card, now) if review else 0.7
            rating = rng.choice([2, 3, 3, 3, 4]) if rng.random() < min(prob, 0.999) else 1
            rows.append(
                (f"card-{number}-qzx", rating, now.isoformat(), 20000 if rating == 1 else 6000)
            )
            probs.append(prob if review else None)
            card, _ = scheduler.review_card(card, fsrs.Rating(rating), now)
            wait = timedelta(days=min(card.stability * rng.uniform(0.5, 4), 60), hours=25)
            now += timedelta(minutes=10) if rng.random() < 0.2 else wait
    return rows, probs


ANKI = "card_id,review_rating,review_time,review_duration"


def listed(log):
    skills = [[] for _ in log.correct]
    for answer, skill in zip(log.tagged, log.tag_skills, strict=True):
        skills[answer].append(log.skills[skill])
    ranks = np.unique(log.learners, return_inverse=True)[1]
    return list(zip(ranks.tolist(), skills, log.correct.astype(int).tolist(), strict=True))
