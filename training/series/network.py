"""The network: an encoder for each look, a maximum and a mean over looks, and a head."""

import torch
from torch import Tensor, nn

from training.series.tables import BANDS

# Normalised differences, as (first band, second band).
INDICES = {
    "ndvi": ("nir", "red"),
    "ndwi": ("green", "nir"),
    "ndmi": ("nir", "swir16"),
    "ndti": ("swir16", "swir22"),
    "green_red": ("green", "red"),
    "red_blue": ("red", "blue"),
}
INPUTS = (*BANDS, *INDICES)
# Features that skip the network, as sums of inputs, so that pooled values stay readable.
PLAIN = {
    "ndvi": {"ndvi": 1.0},
    "minus_ndvi": {"ndvi": -1.0},
    "ndwi": {"ndwi": 1.0},
    "ndmi": {"ndmi": 1.0},
    "ndti": {"ndti": 1.0},
    "brightness": dict.fromkeys(BANDS[:4], 0.25),
}
FEATURES = 16
ENCODER_WIDTH = 16
HEAD_WIDTHS = (16, 8)
# Without a leak, half of the last layer dies, and local corrections have less to work with.
LEAK = 0.1
# The head sees how far the count of looks falls short of each of these. Beyond the last, more
# looks change nothing, so no length of series is out of its range.
ENOUGH_LOOKS = torch.tensor([3.0, 8.0, 40.0])
# The floor keeps every denominator above zero.
DARKEST, BRIGHTEST = 0.002, 1.0

FIRST, SECOND = (
    torch.tensor([[float(band == pair[side]) for band in BANDS] for pair in INDICES.values()])
    for side in (0, 1)
)
# [input, band]: 1 where the input cannot be had without the band.
NEEDS = torch.cat([torch.eye(len(BANDS)), FIRST + SECOND])
PASS = torch.tensor([[terms.get(name, 0.0) for name in INPUTS] for terms in PLAIN.values()])
# Rough centres and spreads over land, which only condition the optimiser.
CENTRE = torch.tensor([0.06, 0.09, 0.09, 0.27, 0.23, 0.15, 0.5, -0.5, 0.1, 0.22, 0.05, 0.2])
SPREAD = torch.tensor([0.05, 0.05, 0.06, 0.1, 0.1, 0.09, 0.25, 0.22, 0.22, 0.1, 0.16, 0.16])
PLAIN_CENTRE, PLAIN_SPREAD = PASS @ CENTRE, PASS.abs() @ SPREAD


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.expand = nn.Linear(len(INPUTS) + len(BANDS), ENCODER_WIDTH)
        self.project = nn.Linear(ENCODER_WIDTH, FEATURES - len(PLAIN))
        self.first = nn.Linear(2 * FEATURES, HEAD_WIDTHS[0] - len(ENOUGH_LOOKS))
        self.second = nn.Linear(*HEAD_WIDTHS)
        self.decide = nn.Linear(HEAD_WIDTHS[1], 1)

    def pool(self, seen: Tensor, present: Tensor) -> Tensor:
        """Looks [sample, look, band] and bands [sample, band] to the head's scaled input."""
        seen = seen.clamp(DARKEST, BRIGHTEST)
        absent = (1 - present)[:, None]
        usable = (1 - absent @ NEEDS.T).clamp(min=0)
        indices = (seen @ (FIRST - SECOND).T) / (seen @ (FIRST + SECOND).T)
        inputs = torch.cat([seen, indices], dim=2) * usable
        scaled = (inputs - CENTRE * usable) / SPREAD
        hidden = self.expand(torch.cat([scaled, absent.expand_as(seen)], dim=2)).relu()
        plain = (inputs @ PASS.T - PLAIN_CENTRE) / PLAIN_SPREAD
        features = torch.cat([plain, self.project(hidden)], dim=2)
        count = torch.full((len(seen), 1), float(seen.shape[1]))
        return torch.cat([features.max(dim=1).values, features.mean(dim=1), count], dim=1)

    def forward(self, pooled: Tensor) -> Tensor:
        shortfall = 3 * (1 - pooled[:, -1:] / ENOUGH_LOOKS)
        first = torch.cat([self.first(pooled[:, :-1]), shortfall], dim=1).relu()
        return self.decide(nn.functional.leaky_relu(self.second(first), LEAK))[:, 0]
