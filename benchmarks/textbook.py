"""The networks as a competent user writes them from the papers, in plain autograd."""

import numpy as np
import scipy.fft
import torch
from torch import nn


class TextbookLeapfrog(nn.Module):
    """A copy of a `TensorNet` on (rows, batch, tubes), with both operands transformed each time."""

    def __init__(self, net):
        super().__init__()
        weights, biases = net.block.spatial_weight().detach(), net.block.spatial_bias().detach()
        self.step = net.block.step
        self.weights = nn.ParameterList(W.contiguous() for W in weights)
        self.biases = nn.ParameterList(B[:, None].contiguous() for B in biases)
        _, rows, _, tubes = weights.shape
        dct = scipy.fft.dct(np.eye(tubes), norm="ortho", axis=0)
        self.register_buffer("M", torch.tensor(dct).to(weights))
        self.head = nn.Linear(rows * tubes, len(net.head.bias), device=weights.device)
        unfolded = net.head.weight.detach().unflatten(1, (tubes, rows))
        self.head.load_state_dict({"weight": unfolded.mT.flatten(1), "bias": net.head.bias})

    def product(self, A, B):
        faces = (A @ self.M.T).permute(2, 0, 1) @ (B @ self.M.T).permute(2, 0, 1)
        return faces.permute(1, 2, 0) @ self.M

    def forward(self, batch):
        A = batch.transpose(0, 1)
        Z = torch.zeros_like(A)
        for W, B in zip(self.weights, self.biases, strict=True):
            Z = Z - self.step * torch.tanh(self.product(W.transpose(0, 1), A) + B)
            A = A + self.step * torch.tanh(self.product(W, Z) + B)
        return self.head(A.transpose(0, 1).flatten(1))


class TextbookVNN(nn.Module):
    """A copy of a `VNN` with the paper's readout: a product with C for each sample and tap."""

    def __init__(self, model):
        super().__init__()
        self.register_buffer("C", model.covariance.faces[0].to(model.layers[0].weight))
        self.taps = nn.ParameterList(x.weight[0].detach().clone() for x in model.layers)
        self.biases = nn.ParameterList(x.bias[0].detach().clone() for x in model.layers)

    def forward(self, batch):
        x = batch[:, None]
        for taps, bias in zip(self.taps, self.biases, strict=True):
            shifted = [x]
            for _ in range(taps.shape[1] - 1):
                shifted.append(torch.bmm(shifted[-1], self.C.expand(len(x), -1, -1)))
            x = (torch.cat(shifted, 1).mT @ taps.flatten(1).T + bias).mT.relu()
        return x.mean((1, 2))[:, None]
