"""The linear-quadratic regulator about hover, for whichever airframe the problem flies."""

import numpy as np
from scipy.linalg import solve_discrete_are
from scipy.optimize import approx_fprime

from rlapps.api import Dynamics, Floats, Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_robotics import flight

# The score does not charge for control. In flight, no smaller charge does any better, and
# larger ones do worse.
EFFORT_COST = 0.01


def _next_observation(point: Floats, craft: flight.Airframe) -> Floats:
    state, observation = flight.state_from(point[:12]), np.zeros(12)
    flight.fly(craft, state, point[12:], np.zeros(6), (0.0, 0.0, 0.0), flight.CONTROL_STEP_S)
    flight.observe(state, observation)
    return observation


def lqr(problem: Problem) -> Policy:
    assert isinstance(problem.make_env, Dynamics)
    craft = problem.make_env.parameters.inner.craft
    # In hover it banks against the tail rotor's side thrust.
    roll = np.arcsin(np.clip(-craft.side_thrust_m_s2 / flight.GRAVITY_M_S2, -1, 1))
    trim = np.zeros(16)
    trim[flight.ATTITUDE] = np.sin(roll / 2)
    trim[-1] = -flight.GRAVITY_M_S2 * np.cos(roll) / craft.collective_gain
    a, b = np.hsplit(approx_fprime(trim, _next_observation, 1e-6, craft), [12])
    effort = EFFORT_COST * np.eye(4)
    value = solve_discrete_are(a, b, np.eye(12), effort)
    gain = np.linalg.solve(effort + b.T @ value @ b, b.T @ value @ a)
    rule = stage("mlp", activation="tanh", weight0=-gain.T, bias0=trim[12:] + gain @ trim[:12])
    return assemble(problem, [rule], ContinuousHead(noise=(0.02,) * 4))
