"""Evolving a network's weights. The whole population plays at once, one environment each."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job, Learner, Progress, require_memory
from rlapps.agents.settings import SERVED_NOISE, NetworkSettings, Widths
from rlapps.compiled.jit import array_kernel, compiled
from rlapps.envs.state import State, nested
from rlapps.nn import dense
from rlapps.nn.optimisers import adam_step, new_adam
from rlapps.policy.assembly import assemble
from rlapps.policy.heads import Chooser, Scaler
from rlapps.policy.manifest import ContinuousHead, DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.spaces import Float32Array, Floats, Integers


class EvolutionSettings(NetworkSettings):
    net_arch: Widths = (16,)
    population: Annotated[
        int, Field(ge=4, le=65_536, multiple_of=2, description="Networks in a generation")
    ] = 32
    episodes: int = Field(1, ge=1, le=1000, description="That each network plays")
    sigma: float = Field(0.1, gt=0, description="The deviation of a change to a weight")
    sigma_final: float | None = Field(None, gt=0, description="Anneal it geometrically to this")


class StrategySettings(EvolutionSettings):
    learning_rate: float = Field(0.3, gt=0, description="Adam's step size, in sigmas")
    starts: Literal["shared", "paired"] = Field(
        "shared", description="paired gives each mirrored pair its own: best where starts vary much"
    )


class GeneticSettings(EvolutionSettings):
    sigma: float = Field(0.2, gt=0, description="The deviation of a mutation")
    elites: int = Field(2, ge=1, description="The fittest, which pass on unchanged")
    tournament: int = Field(4, ge=1, le=1000, description="A parent is the fittest of so many")
    crossover_rate: float = Field(
        0.7, ge=0, le=1, description="Probability of two parents, not one"
    )
    mutation_rate: float = Field(0.25, ge=0, le=1, description="Probability that a weight mutates")


@array_kernel
def run_population(
    sizes: Integers, relu: bool, members: Float32Array, inputs: Float32Array
) -> Float32Array:
    """Each row of inputs through its own member's weights. A member may have several rows."""
    start, each = 0, len(inputs) // len(members)
    for layer in range(len(sizes) - 1):
        fan_in, fan_out = sizes[layer], sizes[layer + 1]
        outputs = np.empty((len(inputs), fan_out), np.float32)
        for row in range(len(inputs)):
            weights = members[row // each, start:]
            for unit in range(fan_out):
                outputs[row, unit] = weights[fan_in * fan_out + unit]
            for i in range(fan_in):
                value, line = inputs[row, i], weights[i * fan_out :]
                for unit in range(fan_out):
                    outputs[row, unit] += value * line[unit]
        if layer < len(sizes) - 2:
            dense.activate(outputs.ravel(), relu)
        inputs, start = outputs, start + (fan_in + 1) * fan_out
    return inputs


class Evolution(Learner):
    """`best` is the network to export."""

    def __init__(self, job: Job, settings: EvolutionSettings) -> None:
        self.job, self.settings, actions = job, settings, job.problem.actions
        n_envs, sizes = settings.population * settings.episodes, actions.columns.sizes
        self.inputs = Inputs(job.problem.observations, settings, "mlp", n_envs)
        self.shape = self.inputs.architecture(int(np.maximum(sizes, 1).sum()))
        size = 32 * settings.population * self.shape.size + 8 * n_envs * self.inputs.bytes_per_row
        require_memory(size, "The population", "Lower population or net_arch.")
        self.head: Chooser | Scaler = (
            Chooser(DiscreteHead(scores="values"), actions)
            if sizes.all()
            else Scaler(ContinuousHead(noise=(SERVED_NOISE,) * len(sizes)), actions)
        )
        self.adam, self.steps = new_adam(self.shape.size), np.zeros(1, np.int64)
        self.best = self.adam.parameters
        self.shape.initialise(self.best, np.random.default_rng(job.rng(1)), last_gain=0.01)
        self.env = job.env(n_envs)

    def start_from(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.shape.load(self.best, policy)

    def fitness(self, members: Float32Array, rng: np.random.Generator, groups: int = 1) -> Floats:
        """Mean returns. Members whose numbers are equal modulo `groups` get the same starts.

        The normaliser holds still meanwhile, so that all are judged alike.
        """
        problem, episodes = self.job.problem, self.settings.episodes
        starts = rng.integers(2**63, size=groups * episodes).astype(np.uint64)
        frame = self.env.reset(np.tile(starts, len(members) // groups))
        active, returns = np.ones(len(frame.rewards), bool), np.zeros(len(frame.rewards))
        weight = np.ones(len(frame.rewards))
        run, sizes = compiled(run_population), np.array(self.shape.dense_sizes)
        self.inputs.forget(active)
        with self.inputs.held():
            while count := np.count_nonzero(active):
                outputs = run(
                    sizes, self.shape.relu, members, self.inputs.see(frame.observations, active)
                )
                self.env.step(
                    self.head.greedy(outputs, frame.masks if problem.masked else None), active
                )
                returns += weight * frame.rewards * active
                active &= ~(frame.terminated | frame.truncated)
                weight *= problem.discount ** problem.durations(frame.measures)
                self.steps += count
        result: Floats = returns.reshape(-1, episodes).mean(axis=1)
        return result

    def generation(self, sigma: float, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def advance(self, steps: int) -> Progress:
        settings, goal, metrics = self.settings, self.steps[0] + steps, {}
        while self.steps[0] < goal:
            shrink = (settings.sigma_final or settings.sigma) / settings.sigma
            sigma = settings.sigma * shrink ** float(self.steps[0] / self.job.steps)
            fitness = self.generation(sigma, np.random.default_rng([*self.job.rng(), *self.steps]))
            metrics = {"best_fitness": float(fitness.max()), "sigma": sigma}
        return Progress(int(self.steps[0]), metrics)

    def policy(self) -> Policy:
        stages = [*self.inputs.stages(), *self.shape.stages(self.best)]
        return assemble(self.job.problem, stages, self.head.head)

    def state(self) -> State:
        return (
            {"steps": self.steps}
            | nested("adam", self.adam._asdict())
            | nested("inputs", self.inputs.state())
        )


def centred_ranks(fitness: Floats) -> Floats:
    """From -0.5 to 0.5. Equals share a rank, so a generation of ties moves nothing."""
    _, groups, counts = np.unique(fitness, return_inverse=True, return_counts=True)
    result: Floats = (counts.cumsum() - (counts + 1) / 2)[groups] / (len(fitness) - 1) - 0.5
    return result


def pair_gaps(fitness: Floats) -> Floats:
    """How far each is ahead of its mirror image, over the deviation of such gaps.

    Unlike ranks, these keep the weight of a rare disaster, and no start's own level counts.
    """
    gaps = fitness - np.roll(fitness, len(fitness) // 2)
    result: Floats = gaps / (gaps.std() or 1.0)
    return result


class EvolutionStrategy(Evolution):
    """Salimans et al. (2017): mirrored noise, ranks for fitness, and Adam on the estimate."""

    settings: StrategySettings

    def generation(self, sigma: float, rng: np.random.Generator) -> Floats:
        half = rng.standard_normal((self.settings.population // 2, len(self.best)), np.float32)
        noise = np.concatenate([half, -half])
        paired = self.settings.starts == "paired"
        members = self.best + np.float32(sigma) * noise
        fitness = self.fitness(members, rng, len(half) if paired else 1)
        weights = pair_gaps(fitness) if paired else centred_ranks(fitness)
        self.adam.gradients[:] = -weights @ noise / len(noise)
        compiled(adam_step)(self.adam, self.settings.learning_rate * sigma, np.inf, 1e-8)
        return fitness


class Genetic(Evolution):
    """Tournament selection, uniform crossover and Gaussian mutation, with elites."""

    settings: GeneticSettings

    def __init__(self, job: Job, settings: GeneticSettings) -> None:
        super().__init__(job, settings)
        self.members = np.zeros((settings.population, len(self.best)), np.float32)

    def generation(self, sigma: float, rng: np.random.Generator) -> Floats:
        settings, members = self.settings, self.members
        if not self.steps[0]:
            members[:] = self.best + sigma * rng.standard_normal(members.shape)
            members[0] = self.best
        fitness = self.fitness(members, rng)
        ranked = members[np.argsort(-fitness, kind="stable")]
        self.best[:] = ranked[0]
        # The members are in order, so the fittest of a tournament has the lowest number.
        mothers, fathers = rng.integers(
            len(members), size=(2, len(members), settings.tournament)
        ).min(axis=2)
        crossing = rng.random((len(members), 1)) < settings.crossover_rate
        members[:] = np.where(
            crossing & (rng.random(members.shape) < 0.5), ranked[fathers], ranked[mothers]
        )
        members += (
            sigma
            * rng.standard_normal(members.shape)
            * (rng.random(members.shape) < settings.mutation_rate)
        )
        elites = min(settings.elites, len(members) // 2)
        members[:elites] = ranked[:elites]
        return fitness

    def state(self) -> State:
        return super().state() | {"members": self.members}
