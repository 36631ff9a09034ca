"""What a function's instructions tell before it runs. An instruction that is not listed here makes it impure."""

import dis
import re
from collections.abc import Callable, Iterator
from types import CodeType
from typing import NamedTuple

HIDDEN = "hidden "  # before a name that only watched objects and namespaces will find

# These touch nothing but the values that the function holds. Python 3.11 to 3.14 each have some of them.
_HARMLESS = re.compile(
    r"""RESUME|NOP|NOT_TAKEN|COPY|COPY_FREE_VARS|SWAP|POP_TOP|POP_ITER|POP_EXCEPT|PUSH_NULL
    |MAKE_CELL|MAKE_FUNCTION|SET_FUNCTION_ATTRIBUTE
    |LOAD_(CONST|SMALL_INT|FAST\w*|GLOBAL|DEREF|CLOSURE|ATTR|METHOD|SUPER_ATTR|ASSERTION_ERROR|COMMON_CONSTANT|SPECIAL)
    |(STORE|DELETE)_(FAST\w*|SUBSCR|SLICE)|UNARY_\w+|BINARY_\w+|COMPARE_OP|CONTAINS_OP|IS_OP|TO_BOOL
    |BUILD_(TUPLE|LIST|SET|MAP|CONST_KEY_MAP|SLICE|STRING)|LIST_\w+|SET_ADD|SET_UPDATE|MAP_ADD|DICT_\w+|UNPACK_\w+
    |FORMAT_\w+|CONVERT_VALUE|GET_ITER|FOR_ITER|END_FOR|(POP_)?JUMP_\w+
    |PRECALL|KW_NAMES|CALL|CALL_KW|CALL_FUNCTION_EX|CALL_INTRINSIC_1|RETURN_\w+
    |YIELD_VALUE|GET_YIELD_FROM_ITER|SEND|END_SEND|CLEANUP_THROW|RAISE_VARARGS|RERAISE|BEFORE_WITH|WITH_EXCEPT_START""",
    re.VERBOSE,
)


class Survey(NamedTuple):
    """`obstacle` is what the function does that a replay cannot, or is empty. So is `assigns`, or it is an attribute or
    an outer name that the function stores into."""

    obstacle: str
    assigns: str
    branches: bool
    compares_identity: bool


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from codes(constant)


def _is_augmented(before: list[dis.Instruction]) -> bool:
    """`self.u += 1` stores the array that was there. Whether it does is seen when it runs."""
    last = before[-2] if before[-1].opname == "SWAP" else before[-1]
    return last.opname == "BINARY_OP" and last.argrepr.endswith("=")


def _stores_outside(step: dis.Instruction, outer_names: tuple[str, ...]) -> bool:
    return step.opname in ("STORE_ATTR", "STORE_GLOBAL") or (
        step.opname == "STORE_DEREF" and step.argval in outer_names
    )


def _obstacle(steps: list[dis.Instruction], place: int, outer_names: tuple[str, ...]) -> str:
    step = steps[place]
    if _stores_outside(step, outer_names):
        return "" if _is_augmented(steps[place - 2 : place]) and step.argval != "shape" else f"assign to {step.argval}"
    match step.opname:
        case "STORE_DEREF" | "DELETE_DEREF" if step.argval not in outer_names:
            return ""
        case "PUSH_EXC_INFO":  # a replay meets errors of values after the handler has gone
            return "" if steps[place + 1].opname == "WITH_EXCEPT_START" else "catch exceptions"
    return "" if _HARMLESS.fullmatch(step.opname) else f"repeat Python's instruction {step.opname}"


def survey(code: CodeType) -> Survey:
    """Of a function and those defined inside it."""
    obstacle, assigns, branches, compares_identity = "", "", False, False
    for part in codes(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            obstacle = obstacle or _obstacle(steps, place, code.co_freevars)
            assigns = assigns or (step.argval if _stores_outside(step, code.co_freevars) else "")
            branches = branches or ("JUMP" in step.opname and "_IF_" in step.opname)
            compares_identity = compares_identity or (step.opname == "IS_OP" and "CONST" not in steps[place - 1].opname)
    return Survey(obstacle, assigns, branches, compares_identity)


def renamed(code: CodeType, spelling: Callable[[str], str]) -> CodeType:
    """With other names for its attributes and globals."""
    constants = (renamed(item, spelling) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_names=tuple(map(spelling, code.co_names)), co_consts=tuple(constants))


def without_sites(code: CodeType) -> CodeType:
    """Its loops just run, even if `granum run` or `fuse` has put a site among its constants for each."""
    constants = (
        without_sites(item) if isinstance(item, CodeType) else getattr(item, "bypass", item) for item in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))
