"""Feature extractors in the styles that people write, each with its observations."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from tolman.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Cnn(BaseFeaturesExtractor):
    space = spaces.Box(0, 255, (84, 84, 3), np.uint8)

    def __init__(self, space, features_dim=128):
        super().__init__(space, features_dim)
        self.cnn = nn.Sequential(
            nn.Conv2d(space.shape[0], 32, 8, 4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, 2),
            nn.ReLU(),
            nn.Flatten(),
        )
        with torch.no_grad():
            width = self.cnn(torch.as_tensor(space.sample()[None]).float()).shape[1]
        self.linear = nn.Sequential(nn.Linear(width, features_dim), nn.ReLU())

    def forward(self, observations):
        return self.linear(self.cnn(observations))


class ImageAndVector(BaseFeaturesExtractor):
    space = spaces.Dict(
        vector=spaces.Box(-1, 1, (7,)),
        image=spaces.Box(0, 255, (1, 32, 32), np.uint8),
        gear=spaces.Discrete(3),
    )

    def __init__(self, space):
        super().__init__(space, 16 + 16 * 6 * 6 + 3)
        image = nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
        self.parts = nn.ModuleDict(
            {
                "vector": nn.Linear(7, 16),
                "image": nn.Sequential(*image, nn.Conv2d(8, 16, 5, 2), nn.ELU(), nn.Flatten()),
                "gear": nn.Flatten(),
            }
        )

    def forward(self, observations):
        return torch.cat([part(observations[key]) for key, part in self.parts.items()], dim=1)


class Prices(BaseFeaturesExtractor):
    space = spaces.Box(-np.inf, np.inf, (48, 5))

    def __init__(self, space):
        super().__init__(space, 64)
        self.first = nn.Conv1d(5, 32, 5, padding=2)
        self.second = nn.Conv1d(32, 32, 3, dilation=2)
        self.pool = nn.AdaptiveAvgPool1d(1)

    def forward(self, window):
        x = torch.relu(self.first(window.permute(0, 2, 1)))
        x = nn.functional.gelu(self.second(nn.functional.max_pool1d(x, 2)))
        return torch.cat([self.pool(x).squeeze(-1), x[:, :, -1]], 1)


class ResidualMlp(BaseFeaturesExtractor):
    space = spaces.Box(-3, 3, (24,))

    def __init__(self, space, width=128):
        super().__init__(space, width)
        self.first, self.last = nn.Linear(24, width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(2)
        )

    def forward(self, observations):
        x = self.first(observations)
        for block in self.blocks:
            x = x + block(x)
        return self.last(x)


class Cards(BaseFeaturesExtractor):
    space = spaces.Dict(hand=spaces.Box(0, 52, (8,), np.int64), chips=spaces.Box(0, 100, (2,)))

    def __init__(self, space):
        super().__init__(space, 64)
        self.card, self.place = nn.Embedding(53, 16, padding_idx=0), nn.Embedding(8, 16)
        self.mix = nn.Sequential(nn.Linear(8 * 16 + 2, 64), nn.Tanh())

    def forward(self, observations):
        cards = self.card(observations["hand"].long()) + self.place(torch.arange(8))
        return self.mix(torch.cat([cards.flatten(1), observations["chips"] / 100], 1))


class Entities(BaseFeaturesExtractor):
    space = spaces.Dict(
        me=spaces.Box(-1, 1, (6,)), others=spaces.Box(-1, 1, (12, 6)), seen=spaces.MultiBinary(12)
    )

    def __init__(self, space, width=32):
        super().__init__(space, 2 * width)
        self.embed = nn.Linear(6, width)
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.norm = nn.LayerNorm(width)

    def forward(self, observations):
        seen = torch.cat([torch.ones_like(observations["seen"][:, :1]), observations["seen"]], 1)
        x = torch.cat([observations["me"].unsqueeze(1), observations["others"]], 1)
        x = self.embed(x).relu()
        x = self.norm(x + self.attention(x, x, x, key_padding_mask=seen == 0)[0])
        mean = (x * seen.unsqueeze(-1)).sum(1) / seen.sum(1, keepdim=True)
        return torch.cat([x[:, 0], mean], 1)


STYLES = [Cnn, ImageAndVector, Prices, ResidualMlp, Cards, Entities]


class Slides(gym.Env):
    """Shows some observations in turn, and pays for an action that follows from the turn."""

    def __init__(self, space, actions=None, count=37):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(3)
        space.seed(0)
        self.slides, self.turn = [space.sample() for _ in range(count)], 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.slides[self.turn], {}

    def step(self, action):
        reward = -abs(float(np.sum(action)) - self.turn % 3)
        self.turn = (self.turn + 1) % len(self.slides)
        return self.slides[self.turn], reward, self.turn % 5 == 0, False, {}

    def get_resume_state(self):
        return self.turn

    def set_resume_state(self, state):
        self.turn = state
