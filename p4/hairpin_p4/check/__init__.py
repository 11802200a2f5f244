"""Checking: a syntax tree to a typed tree, or to a list of what is wrong with it."""

from ..errors import CompileError
from ..parse import syntax
from ..source import ProgramError, Source, Span
from . import blocks, names, tree, type_declarations, types
from .annotations import read_annotations
from .scope import Scope
from .statements import declare_constant


def check(program: syntax.Start, source: Source) -> tree.Program:
    scope, declarations = declare_all(program)
    # p4c's output has a copy of an action for each table that lists it.
    if not source.is_simplified:
        with scope.recovering(program):
            names.check_action_names(declarations)
    if scope.problems:
        raise CompileError([source.diagnose(problem) for problem in scope.problems])

    main = scope.names.get("main")
    if not isinstance(main, tree.Instance):
        end = len(source.text.rstrip())
        example = "xdp(MyParser(), MyControl(), MyDeparser()) main;"
        raise ProgramError(Span(end, end), f"the program has no main, such as: {example}")
    package = types.unspecialise(main.type)[0]
    if not isinstance(package, tree.Signature):
        raise ProgramError(main.span, f"main must be a package, not {main.type}")
    enums = {name: each for name, each in scope.names.items() if isinstance(each, types.Enum)}
    splits_bytes = any((types.wire_width(header) or 0) % 8 for header in scope.packet_headers)
    headers = dict.fromkeys(its for its in scope.names.values() if isinstance(its, types.Header))
    return tree.Program(
        declarations,
        main,
        scope.names,
        enums,
        scope.errors,
        list(headers),
        scope.warnings,
        splits_bytes,
    )


def declare_all(program: syntax.Start) -> tuple[Scope, list[tree.Declaration]]:
    """It need have no main. What is wrong with it is among the scope's problems."""
    scope, declarations = Scope(), []
    for node in program.declarations:
        with scope.recovering(node):
            if declaration := _declare(node, scope):
                declarations.append(declaration)
    return scope, declarations


def _declare(node: syntax.Node, scope: Scope) -> tree.Declaration | None:
    """Return the declaration if it leaves more than a name behind."""
    read_annotations(getattr(node, "annotations", ()), scope)
    match node:
        case syntax.Block():
            return blocks.declare_block(node, scope)
        case syntax.Function():
            return blocks.declare_function(node, scope)
        case syntax.Action():
            return blocks.declare_action(node, scope)
        case syntax.Instantiation():
            return blocks.declare_instance(node, scope)
        case syntax.Constant():
            declare_constant(node, scope)
        case syntax.Typedef():
            type_declarations.declare_typedef(node, scope)
        case syntax.Struct():
            type_declarations.declare_struct(node, scope)
        case syntax.Enum():
            type_declarations.declare_enum(node, scope)
        case syntax.MemberList():
            type_declarations.declare_members(node, scope)
        case syntax.ExternObject():
            type_declarations.declare_extern(node, scope)
        case syntax.ExternFunction():
            scope.overload(node.name, type_declarations.check_prototype(node, scope.nested()))
        case syntax.BlockType(keyword=syntax.Word(text="package")):
            package = type_declarations.check_signature(node, scope.nested())
            scope.overload_constructor(node.name, package)
        case syntax.BlockType():
            scope.declare(node.name, type_declarations.check_signature(node, scope.nested()))
    return None
