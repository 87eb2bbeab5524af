"""A language model's shape, and the batch that it trains on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Transformer:
    name: str
    layers: int
    hidden: int
    ffn: int
    heads: int
    sequence: int
    global_batch: int
    """Sequences in one step."""
    kv_heads: int | None = None
    vocabulary: int = 51_200
    gated: bool = False
    """Whether the feed-forward block has three matrices, as SwiGLU does, and not two."""
    experts: int = 1
    top_k: int = 1
    moe_every: int = 1
    imbalance: float = 0.0
    """How far the busiest expert's load lies above the mean."""
    head_dim: int | None = None
    tied_embeddings: bool = False
    expert_ffn: int | None = None
    shared_ffn: int = 0
    """The width of the experts that every token passes, added up."""
    dense_layers: int = 0
    """So many first layers have no experts."""
    not_modelled: tuple[str, ...] = ()
    """What the real model has and this shape lacks, each with what stands in its place."""
    assumed: tuple[str, ...] = ()
    """Which of ``sequence`` and ``global_batch`` nobody gave, so that they have their defaults."""

    def warnings(self) -> list[str]:
        """To be shown with any figure that is about this model."""
        warnings = [f"{self.name}: not modelled: {what}" for what in self.not_modelled]
        if self.assumed:
            values = " and ".join(f"{key}: {getattr(self, key)}" for key in self.assumed)
            warnings.append(f"{self.name} does not say what it trains on, so this assumes {values}; set your own")
        return warnings

    @property
    def head_width(self) -> int:
        return self.head_dim or self.hidden // self.heads

    @property
    def query_width(self) -> int:
        return self.head_width * self.heads

    @property
    def kv_width(self) -> int:
        return self.head_width * (self.kv_heads or self.heads)

    @property
    def expert_width(self) -> int:
        return self.expert_ffn or self.ffn

    def has_experts(self, layer: int) -> bool:
        """Layers count from 0."""
        return self.experts > 1 and layer >= self.dense_layers and (layer + 1) % self.moe_every == 0

    @property
    def moe_layers(self) -> int:
        if self.experts == 1:
            return 0
        return self.layers // self.moe_every - min(self.dense_layers, self.layers) // self.moe_every

    @property
    def ffn_matrices(self) -> int:
        return 3 if self.gated else 2

    def _weights(self, experts: int) -> int:
        attention = 2 * self.hidden * (self.query_width + self.kv_width)
        widths = (self.layers - self.moe_layers) * self.ffn
        widths += self.moe_layers * (experts * self.expert_width + self.shared_ffn)
        return self.layers * attention + (self.ffn_matrices * widths + self.vocabulary) * self.hidden

    @property
    def parameters(self) -> int:
        return self._weights(self.experts) + (0 if self.tied_embeddings else self.vocabulary * self.hidden)

    @property
    def tokens(self) -> int:
        """In one step."""
        return self.global_batch * self.sequence

    @property
    def flops_per_token(self) -> float:
        """Forward and backward, as MFU counts them: 6 for each weight used, and attention with no causal mask."""
        return 6 * self._weights(self.top_k) + 12 * self.layers * self.query_width * self.sequence
