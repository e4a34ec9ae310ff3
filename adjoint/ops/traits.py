"""What may be promised of a function. A pass assumes the worst of any trait that a record leaves out."""

from enum import Flag, auto


class Trait(Flag):
    NONE = 0

    # The result
    STATIC_TYPE = auto()
    """Its rank and dtype follow from those of the arguments, so a call on tiny arrays shows them."""
    STATIC_SHAPE = auto()
    """Its shape follows from the shapes of the arguments and the integers among them."""
    FRESH = auto()
    """It never shares memory with an argument."""
    DENSE = auto()
    """It is exactly zero only where an operand is, or by coincidence. So it masks nothing out."""
    ELEMENTWISE = auto()
    """Each element comes from the same element of the broadcast operands. Partial derivatives imply this."""
    METADATA = auto()
    """It depends only on the shapes and dtypes of the arguments."""

    # Views
    REARRANGES = auto()
    """If the result is a view, no two of its elements are the same element of the operand."""
    ALWAYS_VIEW = auto()
    """It never copies an array."""
    STRIDED = auto()
    """A kernel gets the result by choosing new strides."""

    # Algebra
    LINEAR = auto()
    """It is linear in all of its arguments together."""
    FIXED_JACOBIAN = auto()
    """Its formulas do not read the values that they differentiate."""
    PRODUCT = auto()
    """It multiplies its two operands, as numbers or as matrices."""
    DIVISION = auto()
    """It divides its first operand by its second."""
    POWER = auto()
    """It raises its first operand to the power of its second."""
    COMMUTATIVE = auto()
    """Its two operands may be swapped."""
    ODD = auto()
    """Negating the first operand negates the result."""
    KEEPS_ZERO = auto()
    """If the first operand is zero, so is the result, whatever the other arguments are."""

    # Signs and sizes, for finding ties
    NONNEGATIVE = auto()
    """Of real operands, the result is never negative."""
    POSITIVE = auto()
    """Of real operands, the result is above zero."""
    KEEPS_SIGN = auto()
    """The result is positive if its operands are, and not negative if they are not."""
    SCALES = auto()
    """It scales or bounds one operand by the other, and does not shift it."""
    FINITE_SLOPE = auto()
    """Like a polynomial or a wave, it has a finite slope, and makes nothing finite of an infinity."""

    # Errors, and Python's own numbers
    NEVER_RAISES = auto()
    """It does not raise on numbers whose shapes agree."""
    TOTAL = auto()
    """Every real number is in its domain and gives a result in range, so `math` raises no more than NumPy."""
    SAME_ON_FLOATS = auto()
    """It gives the same digits for Python's floats as for `np.float64`."""
    TAKES_EITHER = auto()
    """It makes no difference to the result whether a scalar is Python's or NumPy's."""

    # Cost
    CHEAP = auto()
    """It takes about one instruction for each element."""
    CHEAP_ON_SCALARS = auto()
    """To compute a scalar again is quicker than to save it."""

    # Calls
    CONVERTS = auto()
    """Given one scalar, it only changes its type."""
    TAKES_INTEGERS = auto()
    """A composite's definition is right even if no operand is a float."""
    TAKES_LISTS = auto()
    """A list need not be made an array before it is passed."""
    HAS_DEFAULTS = auto()
    """A last argument of None or 0 may be left out, if that is its default in the formulas."""
    CALLS_METHOD = auto()
    """It only calls the array's method of the same name."""

    # Usual combinations
    STATIC = STATIC_TYPE | STATIC_SHAPE
    PLAIN = STATIC | FRESH | DENSE
    ARITHMETIC = CHEAP | CHEAP_ON_SCALARS | SAME_ON_FLOATS
