"""The tutoring operations as ONNX nodes."""

import numpy as np

from rlapps.api.policies import Graph
from rlapps_tutoring import mastery_operations as mastery
from rlapps_tutoring import memory, tracing
from rlapps_tutoring import review_operations as review
from rlapps_tutoring import skill_operations as skills
from rlapps_tutoring.onnx_values import Value, joined, one_hot, where


def skill_beliefs(
    graph: Graph, rows: str, operation: skills.SkillBeliefs, states: str
) -> tuple[str, str]:
    count, seen, state = operation.count, Value(graph, rows), Value(graph, states)
    beliefs, answers, answered = state[:count], state[count:], seen[0] < count

    def readiness(beliefs: Value) -> Value:
        needs = np.zeros((count, count))
        needs[operation.edges[:, 1], operation.edges[:, 0]] = 1
        met = (beliefs.at_least(1e-300).call("Log") @ needs).call("Exp")
        ready: Value = operation.unready + (1 - operation.unready) * met
        return ready

    known = tracing.informed(beliefs, seen[1], operation.guess, operation.slip)
    practised = tracing.practised(known, operation.learn * readiness(beliefs), operation.forget)
    rested = beliefs * (1 - answered * operation.forget)
    after = where(one_hot(seen[0], count), practised.at_most(tracing.SUREST), rested)
    answers = answers + answered
    return joined(after, readiness(after), answers).name, joined(after, answers).name


def skill_index(graph: Graph, rows: str, operation: skills.SkillIndex) -> str:
    features, count = Value(graph, rows), operation.biases.shape[1]
    now, beliefs = features[2 * count].at_most(len(operation.biases) - 1), features[:count]
    terms = [(1 - beliefs + skills.TINY).call("Log"), beliefs]
    if operation.reach.size:
        terms.append((features[count : 2 * count] + skills.TINY).call("Log"))
        terms.append((1 + (1 - beliefs) @ operation.reach).call("Log"))
    scores, weights = now.look_up(operation.biases), now.look_up(operation.weights)
    for index, term in enumerate(terms):
        scores = scores + weights[index] * term
    return scores.name


def skill_order(graph: Graph, rows: str, operation: skills.SkillOrder) -> str:
    features, count = Value(graph, rows), len(operation.ranks)
    if operation.mastered is None:
        due: Value = features[2 * count].call("Mod", count, fmod=1) == operation.ranks
        return due.name
    beliefs = features[:count]
    return where(beliefs < operation.mastered, count - operation.ranks, -beliefs).name


def mastery_beliefs(
    graph: Graph, rows: str, operation: mastery.MasteryBeliefs, states: str
) -> tuple[str, str]:
    count, seen, state = operation.count, Value(graph, rows), Value(graph, states)
    skill, activity, correct = seen[0], seen[1], seen[2]
    parts = [state[i * count : (i + 1) * count] for i in range(3)]
    beliefs, streaks, counts = parts
    done, chosen = activity.at_most(mastery.EXAMPLE), one_hot(skill, count)
    known = tracing.informed(beliefs, correct, done.look_up(operation.guess), operation.slip)
    changed = [
        tracing.practised(known, done.look_up(operation.learn), 0.0).at_most(tracing.SUREST),
        (done == mastery.PROBLEM) * correct * (streaks.at_least(0) + 1) - (done == mastery.EXAMPLE),
        counts + 1,
    ]
    touched = chosen * (activity < mastery.STOP)
    after = [where(touched, new, old) for new, old in zip(changed, parts, strict=True)]
    return joined(skill, *((part * chosen).total() for part in after)).name, joined(*after).name


def mastery_plan(graph: Graph, rows: str, operation: mastery.MasteryPlan) -> str:
    features, bins = Value(graph, rows), operation.choices.shape[2]
    row = 3 * features[mastery.SKILL] + features[mastery.STREAK].call("Sign") + 1
    place = row * bins + (features[mastery.BELIEF] >= operation.edges).total()
    return one_hot(place.look_up(operation.choices.reshape(-1, 1)), mastery.STOP + 1).name


def stopping_rule(graph: Graph, rows: str, operation: mastery.StoppingRule) -> str:
    stops = Value(graph, rows)[operation.feature] >= operation.level
    return one_hot(where(stops, mastery.STOP, mastery.PROBLEM), mastery.STOP + 1).name


def activity_limit(
    graph: Graph, actions: str, operation: mastery.ActivityLimit, observations: str, features: str
) -> str:
    chosen, spent = Value(graph, actions), Value(graph, features)[mastery.COUNT] >= operation.most
    return where(spent * (chosen < mastery.STOP), mastery.GIVE_UP, chosen).name


def card_memory(
    graph: Graph, rows: str, operation: review.CardMemory, states: str
) -> tuple[str, str]:
    seen, state, w = Value(graph, rows), Value(graph, states), operation.weights
    rating, days, new = seen[0] + 1, seen[1].at_least(0).call("Floor"), state[0] == 0
    first = seen[0].look_up(np.column_stack(memory.first_memory(w, np.arange(1, 5))))
    later = memory.next_memory(w, state[0].at_least(memory.LEAST_STABILITY), state[1], rating, days)
    both = where(new, first, joined(*later)).at_most(review.MOST_STABILITY)
    stepped = review.next_sm_2(state[2], state[3], state[4], rating)
    counted = where(new + (days >= 1), joined(*stepped), state[2:])
    boxes = counted[0].at_most(review.MOST_BOXES) * np.log(2)
    features = joined(both[0].call("Log"), counted[2].call("Log"), boxes, both[1])
    return features.name, joined(both, counted).name


def interval_table(graph: Graph, rows: str, operation: review.IntervalTable) -> str:
    features, (height, width) = Value(graph, rows), operation.choices.shape

    def weights(value: Value, low: float, high: float, count: int) -> Value:
        place = ((value - low) / (high - low)).at_least(0).at_most(1) * (count - 1)
        nearness: Value = 1 - (place - np.arange(count)).call("Abs")
        return nearness.at_least(0)

    down = weights(features[review.STABILITY], operation.low, operation.high, height)
    across = weights(features[review.DIFFICULTY], 1, 10, width)
    choice: Value = ((down @ operation.choices) * across).total() / review.WIDEST
    return choice.name


def interval(
    graph: Graph, actions: str, operation: review.Interval, observations: str, features: str
) -> str:
    days: Value = (Value(graph, actions) + Value(graph, features)[operation.feature]).call("Exp")
    return days.call("Round").name
