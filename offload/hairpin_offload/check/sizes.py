"""Estimates what the nfp driver's JIT makes of a program, by the usual cost of each instruction."""

from .contents import MAP_LOOKUP, State, held, stack_slot
from .objects import Alu, Class, Instruction, Jump, Object, Place

# Setting up, the verdicts, and the prefetch window.
_FIXED_COST = 27
_NEAR_STACK_BYTES = 64
_FAR_STACK_COST = 5
_HELPER_COSTS = {MAP_LOOKUP: 3, 44: 16, 65: 11}
# A part of the results of 32 bits are used as 64, and then need their upper half cleared.
_CLEARING = 0.4


def stack_bytes(object_: Object, states: dict[Place, State]) -> int:
    """Of the deepest frame."""
    accesses = ((object_.code[at], state) for at, state in states.items())
    slots = (stack_slot(each, state) or 0 for each, state in accesses if each.is_access)
    return -(min(slots, default=0) // 8) * 8


def estimate_instructions(object_: Object, states: dict[Place, State]) -> int:
    depth = stack_bytes(object_, states)
    costs = (_cost(object_.code[at], state, depth) for at, state in states.items())
    return _FIXED_COST + round(sum(costs))


def _cost(instruction: Instruction, state: State, depth: int) -> float:
    if instruction.is_arithmetic:
        return _arithmetic(instruction)
    if instruction.is_jump:
        return _jump(instruction, state, depth)
    if not instruction.is_access:
        return 2
    words = 2 if instruction.size == 8 else 1 + _CLEARING * (instruction.kind is Class.LDX)
    kinds = {each.kind for each in held(state, instruction.base)}
    if "stack" in kinds:
        slot = stack_slot(instruction, state)
        is_near = slot is not None and depth + slot + instruction.size <= _NEAR_STACK_BYTES
        return words + (0 if is_near else _FAR_STACK_COST)
    if "context" in kinds:
        return 2
    return words + 1 + 2 * ("value" in kinds and instruction.offset != 0)


def _constant(instruction: Instruction) -> int:
    """What it takes to get a large one into a register."""
    size = abs(instruction.constant)
    return 0 if instruction.has_source else (size > 0xFF) + (size > 0xFFFF and size % 0x100 != 0)


def _arithmetic(instruction: Instruction) -> float:
    operation, is_wide = instruction.operation, instruction.kind is Class.ALU64
    if operation in (Alu.MUL, Alu.DIV):
        return 7 + _constant(instruction) + 2 * (operation == Alu.DIV)
    if operation == Alu.END:
        return 5 if instruction.constant == 64 else 2 + _CLEARING
    if operation in (Alu.LSH, Alu.RSH, Alu.ARSH) and instruction.has_source:
        return 11 if is_wide else 2.5
    return (2 if is_wide else 1 + _CLEARING) + (operation != Alu.MOV) * _constant(instruction)


def _jump(instruction: Instruction, state: State, depth: int) -> float:
    operation = instruction.operation
    if operation in (Jump.ALWAYS, Jump.EXIT):
        return 1
    if instruction.callee:
        return 12
    if operation == Jump.CALL:
        is_key_lowest = {each.number for each in held(state, 2)} == {-depth}
        moves_stack = instruction.constant == MAP_LOOKUP and not is_key_lowest
        return _HELPER_COSTS.get(instruction.constant, 3) + _FAR_STACK_COST * moves_stack
    is_zero_test = operation in (Jump.EQUAL, Jump.NOT_EQUAL) and not instruction.has_source
    is_short = instruction.kind is Class.JMP32 or (is_zero_test and not instruction.constant)
    return (2 if is_short else 3) + _constant(instruction)
