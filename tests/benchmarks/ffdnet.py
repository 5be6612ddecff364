"""The baseline: FFDNet for colour (Zhang, Zuo and Zhang), as a bare torch module."""

import torch
from torch import nn
from torch.nn import functional

from tests.support import SHARED

WEIGHTS = SHARED / "peers/ffdnet_color.pth"


class FFDNet(nn.Module):
    """Without the published weights it is random, which runs as fast."""

    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(13, 96, 3, padding=1)]
        for outputs in [96] * 10 + [12]:
            layers += [nn.ReLU(inplace=True), nn.Conv2d(96, outputs, 3, padding=1)]
        self.model = nn.Sequential(*layers)
        if WEIGHTS.exists():
            self.load_state_dict(torch.load(WEIGHTS, weights_only=True))
        self.to(memory_format=torch.channels_last).eval()

    @torch.inference_mode()
    def forward(self, images, sigma=25 / 255):
        folded = functional.pixel_unshuffle(images, 2)
        folded = torch.cat([folded, torch.full_like(folded[:, :1], sigma)], dim=1)
        return functional.pixel_shuffle(
            self.model(folded.contiguous(memory_format=torch.channels_last)), 2
        )
