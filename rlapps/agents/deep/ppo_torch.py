"""PPO's loss in torch: the definition, and the update for large networks and for GPUs."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Normal
from torch.optim.adam import adam as adam_step

from rlapps.agents.deep.dense import ADAM_BETAS, Adam, Dense, layers
from rlapps.agents.deep.ppo_fused import ADAM_EPSILON, STATISTICS, Objective
from rlapps.agents.deep.rollouts import Networks, Rollout
from rlapps.errors import UserError
from rlapps.problems.spaces import Floats, Integers


def torch_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"torch {torch.__version__} finds no GPU for --device {name}. "
            "Install a CUDA build of torch, or leave --device out."
        )
    return device


def _mlp(net: Dense, flat: Tensor, values: Tensor) -> Tensor:
    for index, (weight, bias) in enumerate(layers(net.sizes.tolist(), flat)):
        if index:
            values = values.relu() if net.relu else values.tanh()
        values = torch.addmm(bias, values, weight)
    return values


def loss(
    nets: Networks, flat: Tensor, objective: Objective, batch: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """Equation 9 of Schulman et al. (2017), and the means of the STATISTICS."""
    inputs, masks, actions, old_log_chances, advantages, returns = batch
    sizes = [len(nets.actor.parameters), len(nets.critic.parameters), len(nets.log_stds)]
    actor, critic, log_stds = flat.split(sizes)
    outputs = _mlp(nets.actor, actor, inputs)
    if len(nets.choices):
        logits = outputs.masked_fill(~masks, torch.finfo(outputs.dtype).min)
        parts = [
            Categorical(logits=part, validate_args=False)
            for part in logits.split(nets.choices.tolist(), dim=1)
        ]
        log_chances = torch.stack([p.log_prob(actions[:, i]) for i, p in enumerate(parts)]).sum(0)
        entropy = torch.stack([part.entropy() for part in parts]).sum(0).mean()
    else:
        gaussian = Normal(outputs, log_stds.exp(), validate_args=False)
        log_chances, entropy = gaussian.log_prob(actions).sum(1), gaussian.entropy().sum(1).mean()

    if objective.normalize_advantage and len(advantages) > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    log_ratio, clip = log_chances - old_log_chances, objective.clip_range
    ratio = log_ratio.exp()
    policy_loss = -torch.min(
        ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages
    ).mean()
    value_loss = (_mlp(nets.critic, critic, inputs)[:, 0] - returns).square().mean()

    total = policy_loss + objective.vf_coef * value_loss - objective.ent_coef * entropy
    divergence, clipped = (ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > clip).float().mean()
    return total, torch.stack([policy_loss, value_loss, entropy, divergence, clipped]).detach()


def tensors(rollout: Rollout, device: torch.device) -> list[Tensor]:
    return [
        torch.as_tensor(array.astype(np.float32) if array.dtype == float else array, device=device)
        for array in rollout
    ]


def update(
    device: torch.device,
    nets: Networks,
    adam: Adam,
    objective: Objective,
    rollout: Rollout,
    orders: Integers,
    batch_size: int,
    rate: float,
) -> Floats:
    """As `ppo_fused.update`. The numpy buffers stay the one home of the weights and moments."""
    homes = (adam.parameters, adam.first_moments, adam.second_moments)
    flat, first, second = (torch.tensor(array, device=device) for array in homes)
    flat.requires_grad_()
    count, data = torch.tensor(float(adam.updates[0])), tensors(rollout, device)
    sums = torch.zeros(len(STATISTICS), device=device)
    for order in torch.as_tensor(orders, device=device):
        for rows in order.split(batch_size):
            total, statistics = loss(nets, flat, objective, [tensor[rows] for tensor in data])
            (gradient,) = torch.autograd.grad(total, flat)
            gradient *= (objective.max_grad_norm / (gradient.norm() + 1e-6)).clamp(max=1.0)
            with torch.no_grad():
                adam_step(
                    [flat], [gradient], [first], [second], [], [count],
                    amsgrad=False, beta1=ADAM_BETAS[0], beta2=ADAM_BETAS[1], lr=rate,
                    weight_decay=0.0, eps=ADAM_EPSILON, maximize=False,
                )  # fmt: skip
            sums += statistics * len(rows)
            adam.updates[0] += 1
    for home, tensor in zip(homes, (flat, first, second), strict=True):
        home[:] = tensor.detach().cpu().numpy()
    return sums.cpu().numpy().astype(np.float64)
