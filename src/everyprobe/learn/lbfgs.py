"""L-BFGS from a preconditioner, with steps that are taken relative to the current point."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from everyprobe.core.types import Floats

Point = TypeVar("Point")
Preconditioner = Callable[[Floats], Floats]

TOLERANCE = 1e-5  # of the gradient, in the norm of the inverse curvature
_MOST_STEPS = 1_000
_MOST_HALVINGS = 20  # of one step
_MEMORY = 12  # steps
_REFRESH = 8  # steps between preconditioners
_ROUNDING = 1e-5  # a change of the loss that single precision can hide


class Problem(Protocol[Point]):
    def slope(self, point: Point) -> tuple[float, Floats]:
        """The loss, and its gradient with respect to a step from here."""

    def preconditioner(self, point: Point) -> Preconditioner:
        """An approximate inverse of the Hessian, which is positive definite."""

    def moved(self, point: Point, step: Floats) -> Point: ...


@dataclass(frozen=True)
class Minimum(Generic[Point]):
    point: Point
    loss: float
    gradient: float
    steps: int


def minimise(problem: Problem[Point], point: Point, tolerance: float = TOLERANCE) -> Minimum[Point]:
    """No step raises the loss beyond its rounding, so this cannot diverge."""
    loss, gradient = problem.slope(point)
    memory: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    for count in range(_MOST_STEPS):
        if count % _REFRESH == 0:
            solve = problem.preconditioner(point)
        gradient_norm = float(abs(gradient @ solve(gradient)) ** 0.5)
        if gradient_norm < tolerance:
            break
        step = -_direction(gradient, memory, solve)
        for _ in range(_MOST_HALVINGS):
            new_point = problem.moved(point, step)
            new_loss, new_gradient = problem.slope(new_point)
            # Where rounding hides the fall of the loss, the slope tells that the step is good.
            is_flatter = new_gradient @ step < -0.8 * (gradient @ step)
            if new_loss < loss or (is_flatter and new_loss < loss + _ROUNDING):
                if step @ (new_gradient - gradient) > 0:
                    memory.append((step, new_gradient - gradient))
                point, loss, gradient = new_point, new_loss, new_gradient
                break
            step = step / 2
        else:
            if not memory:
                break
            memory.clear()
    return Minimum(point=point, loss=loss, gradient=gradient_norm, steps=count)


def _direction(
    gradient: Floats, memory: deque[tuple[Floats, Floats]], solve: Preconditioner
) -> Floats:
    """The two-loop recursion, over the last steps and the changes of the gradient across them."""
    shares = []
    for step, change in reversed(memory):
        shares.append(step @ gradient / (step @ change))
        gradient = gradient - shares[-1] * change
    direction = solve(gradient)
    if memory:  # the last step shows by how much the preconditioner misjudges the curvature
        step, change = memory[-1]
        direction *= step @ change / (change @ solve(change))
    for (step, change), share in zip(memory, shares[::-1], strict=True):
        direction = direction + step * (share - change @ direction / (step @ change))
    return direction
