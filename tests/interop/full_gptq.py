"""GPTQ with the whole second moment, on the grids of nvfp4 and w4a8, as a yardstick for the low-rank rounding.

It has the paper's damping of 1%, takes the columns in their order, and searches each block's scale when its turn comes.
w4a8's levels are not rounded to int8 here, which favours GPTQ a little.
"""

import torch

BLOCK, BATCH = 16, 128
E2M1 = torch.tensor([-6, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 6])
TRIED_SCALES = 2 ** (torch.arange(-3, 7) / 8)


def rotation(size: int = 256) -> torch.Tensor:
    """That of ConvRot."""
    four = (1 - 2 * torch.eye(4).flip(0)) / 2
    return four if size == 4 else torch.kron(four, rotation(size // 4))


def rotated(matrix: torch.Tensor) -> torch.Tensor:
    return (matrix.reshape(-1, 256) @ rotation()).view(matrix.shape)


def nearest(values: torch.Tensor, levels: torch.Tensor) -> torch.Tensor:
    return levels[torch.bucketize(values.contiguous(), (levels[1:] + levels[:-1]) / 2)]


def searched_steps(block: torch.Tensor, levels: torch.Tensor, unit: torch.Tensor) -> torch.Tensor:
    """For each row, an E4M3 number times the unit."""
    tried = block.abs().amax(1) / levels[-1] / unit * TRIED_SCALES[:, None]
    steps = (tried.clamp(2**-9, 448).to(torch.float8_e4m3fn).float() * unit)[..., None]
    errors = (nearest(block / steps, levels) * steps - block).square().sum(-1)
    return steps[errors.argmin(0), torch.arange(len(block)), 0]


def gptq(weight: torch.Tensor, moment: torch.Tensor, levels: torch.Tensor, unit: torch.Tensor) -> torch.Tensor:
    damped = moment.double() + torch.eye(len(moment)) * moment.diag().mean() * 0.01
    spread = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(damped)), upper=True).float()
    columns = weight.T.clone(memory_format=torch.contiguous_format)
    for start in range(0, len(columns), BATCH):
        end = min(start + BATCH, len(columns))
        errors = []
        for k in range(start, end):
            if k % BLOCK == 0:
                steps = searched_steps(columns[k : k + BLOCK].T, levels, unit)
            stored = nearest(columns[k] / steps, levels) * steps
            errors.append((columns[k] - stored) / spread[k, k])
            columns[k] = stored
            columns[k + 1 : end].addr_(spread[k, k + 1 : end], errors[-1], alpha=-1)
        columns[end:] -= spread[start:end, end:].T @ torch.stack(errors)
    return columns.T.contiguous()


def nvfp4(weight: torch.Tensor, moment: torch.Tensor) -> torch.Tensor:
    return gptq(weight, moment, E2M1, weight.abs().max() / (6 * 224))


def w4a8(weight: torch.Tensor, moment: torch.Tensor, codebook: torch.Tensor) -> torch.Tensor:
    turned = rotated(weight)
    unit = turned.abs().amax(1).clamp_min(1e-8) / 127
    return rotated(gptq(turned, rotated(rotated(moment).T.contiguous()), codebook, unit))
