"""A graph's node features, scaled all at once."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block
from fastdc.data.rows import Rows
from fastdc.features.scaling import Scaling


class NodeScaling(Scaling):
    def apply_to_all(self, rows: Rows) -> tuple[Block, Tensor]:
        """`apply_with_loss` over all the rows, with the result on the CPU."""
        dense, pieces, unseen = torch.empty(len(rows), 0), [], torch.empty(len(rows))
        for span in rows.spans():
            scaled, unseen[span] = self.apply_with_loss(rows.take(span))
            if isinstance(scaled, Tensor):
                dense.resize_(len(rows), scaled.shape[1])[span] = scaled
            else:
                pieces.append(scaled)
        return sparse.vstack(pieces, format="csr", dtype=np.float32) if pieces else dense, unseen

    def _finished(self, block: Block) -> Block:
        # A text that the components barely capture stays short, and so gives way to its neighbours' texts.
        return block * self.gain if self.words else super()._finished(block)
