"""AdaGrad as the paper ran it."""

from typing import Any, Self

import keras
from keras import ops

from kbfactor.core.settings import Settings
from kbfactor.kernels.buffers import aligned_zeros
from kbfactor.models import backend
from kbfactor.models.backend import Tensor, as_tensor


@keras.saving.register_keras_serializable("kbfactor")
class Adagrad(keras.optimizers.Optimizer):
    """A += g^2, then w -= rate * g / (sqrt(A) + epsilon).

    Keras's own starts A at 0.1, puts epsilon inside the root, and squares the repeats of a row one
    by one. Here the gradient is dense, so that repeats are summed first: a batch of the paper's
    size touches nearly every row anyway. A step on a few rows calls `changes` itself.
    """

    def __init__(
        self,
        learning_rate: float = 0.5,
        initial_accumulator: float = 0.0,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.initial_accumulator = initial_accumulator
        self.epsilon = epsilon

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the optimizer that the settings describe."""
        return cls(
            settings.learning_rate,
            settings.initial_accumulator,
            settings.epsilon,
            global_clipnorm=settings.clip_norm,
        )

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._accumulators = self.add_optimizer_variables(variables, "accumulator", self._start)

    def _start(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        """Return the first sums, in NumPy's memory: TensorFlow never gives its memory back."""
        sums = aligned_zeros(tuple(shape), dtype)
        if self.initial_accumulator:
            sums += self.initial_accumulator
        return as_tensor(sums)

    def reset(self) -> None:
        """Start the sums again, which frees their memory at once if they start at zero."""
        for sums in self._accumulators:
            sums.assign(self._start(sums.shape, sums.dtype))

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        accumulator = self.accumulator(variable)
        squares, step = self.changes(backend.dense(gradient), accumulator, learning_rate)
        self.assign(accumulator, squares)
        self.assign_sub(variable, step)

    def accumulator(self, variable: Tensor) -> keras.Variable:
        return self._accumulators[self._get_variable_index(variable)]

    def changes(self, gradient: Tensor, squares: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new sums of squares and the step, for a table or for some of its rows."""
        squares = squares + gradient * gradient
        return squares, rate * gradient / (ops.sqrt(squares) + self.epsilon)

    def get_config(self) -> dict[str, Any]:
        config = {"initial_accumulator": self.initial_accumulator, "epsilon": self.epsilon}
        return super().get_config() | config
