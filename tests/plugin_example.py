"""A researcher's plugin: both kinds of scorer, each with a weight of its own, and a loss."""

from keras import ops

import kbfactor


@kbfactor.register_scorer("gated")
class Gated(kbfactor.QueryScorer):
    def build(self, input_shape):
        self.gate = self.add_weight((self.dim,), "random_normal", name="gate")

    def tail_query(self, head, relation):
        return head * (relation + self.gate)

    def head_query(self, relation, tail):
        return (relation + self.gate) * tail


@kbfactor.register_scorer("manhattan")
class Manhattan(kbfactor.TensorScorer):
    default_loss = "mm"

    def build(self, input_shape):
        self.scale = self.add_weight((), "ones", name="scale")

    def score(self, head, relation, tail):
        return -self.scale * ops.sum(ops.abs(head + relation - tail), axis=-1)


@kbfactor.register_loss("softplus")
def softplus(true, negatives):
    return ops.softplus(-true) + ops.mean(ops.softplus(negatives), axis=-1)


@kbfactor.register_loss("broken")
def broken(true, negatives):
    return ops.log(-1 - ops.square(true))
