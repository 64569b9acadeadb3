"""What a module's source says: which code it defines, and what that code may change."""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any

Function = ast.FunctionDef | ast.Lambda
MUTATORS = frozenset(
    [
        "append",
        "extend",
        "insert",
        "remove",
        "pop",
        "clear",
        "sort",
        "reverse",
        "add",
        "discard",
        "update",
        "popitem",
        "setdefault",
        "difference_update",
        "intersection_update",
        "symmetric_difference_update",
        "subtract",
        "appendleft",
        "popleft",
        "extendleft",
        "rotate",
        "move_to_end",
        "send",
    ]
)
READERS = frozenset(
    [
        "len",
        "sum",
        "min",
        "max",
        "any",
        "all",
        "sorted",
        "set",
        "frozenset",
        "list",
        "tuple",
        "dict",
        "bool",
        "str",
        "enumerate",
        "zip",
        "reversed",
        "isinstance",
        "pairwise",
        "Counter",
    ]
)
_UNRULY = (ast.Yield, ast.YieldFrom, ast.Global, ast.Nonlocal, ast.Await)
_FRESH = (ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)
_MAKERS = ("list", "set", "dict", "sorted", "Counter", "defaultdict")
_READING_METHODS = (
    "join",
    "issubset",
    "issuperset",
    "isdisjoint",
    "union",
    "intersection",
    "difference",
    "symmetric_difference",
)
_VIEWS = ("keys", "values", "items")
_LOOKERS = (ast.Compare, ast.BinOp, ast.UnaryOp, ast.If, ast.FormattedValue, ast.Starred)


@dataclass
class Module:
    codes: frozenset[CodeType] = frozenset()
    functions: dict[int, list[Function]] = field(default_factory=lambda: defaultdict(list))
    rebound: set[str] = field(default_factory=set)  # names and attributes
    uses: dict[str, list[ast.AST]] = field(default_factory=lambda: defaultdict(list))
    parents: dict[ast.AST, ast.AST] = field(default_factory=dict)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def calls_later(self, *names: str) -> bool:
        """Whether one of its functions names one of these."""
        return any(self.function_of(use) for name in names for use in self.uses.get(name, ()))

    def function_of(self, node: ast.AST) -> ast.AST | None:
        kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
        return next((each for each in self.around(node) if isinstance(each, kinds)), None)


def source_of(scope: dict[str, Any], file: str | None = None) -> str:
    file = file or scope.get("__file__") or ""
    return "".join(linecache.getlines(file, scope)) if file.endswith(".py") else ""


def module_of(function: FunctionType) -> Module:
    return parse(source_of(function.__globals__, function.__code__.co_filename))


@lru_cache(maxsize=4096)
def definition(function: FunctionType) -> Function | None:
    """Its own source, not that of a function it wraps, and only if that is the code that runs."""
    code, module = function.__code__, module_of(function)
    found = module.functions.get(code.co_firstlineno, [])
    found = [each for each in found if getattr(each, "name", "<lambda>") == code.co_name]
    if (
        len(found) != 1
        or code not in module.codes
        or module.calls_later("getcontext", "setcontext")
    ):
        return None
    return None if any(isinstance(each, _UNRULY) for each in ast.walk(found[0])) else found[0]


def body_of(node: Function) -> list[ast.stmt]:
    if isinstance(node, ast.Lambda):
        return [ast.Return(node.body, lineno=node.lineno)]
    return node.body[1:] if ast.get_docstring(node) is not None else node.body


@lru_cache(maxsize=256)
def parse(source: str) -> Module:
    try:
        tree = ast.parse(source)
        codes = [compile(tree, "", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return Module()
    for code in codes:
        codes.extend(each for each in code.co_consts if isinstance(each, CodeType))
    module = Module(frozenset(codes))
    for node in ast.walk(tree):
        module.parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
        match node:
            case ast.FunctionDef() | ast.Lambda():
                starts = (node, *getattr(node, "decorator_list", ()))
                module.functions[min(each.lineno for each in starts)].append(node)
            case ast.Global(names) | ast.Nonlocal(names):
                module.rebound.update(names)
            case ast.Attribute(_, name, ast.Store() | ast.Del()) if module.function_of(node):
                module.rebound.add(name)
            case ast.Call(
                ast.Name("setattr") | ast.Attribute(_, "setattr"), [_, ast.Constant(str(name)), _]
            ):
                module.rebound.add(name)
            case ast.Call(ast.Name("setattr"), [ast.Name(name) | ast.Attribute(_, name), *_]):
                classes = (e.name for e in module.around(node) if isinstance(e, ast.ClassDef))
                owners = classes if name == "cls" else [name]
                module.rebound.update(owners if module.function_of(node) else ())
            case ast.alias(name, str()) if module.function_of(node):  # its uses are not followed
                module.rebound.add(name)
            case ast.Name(name) | ast.Attribute(_, name):
                module.uses[name].append(node)
    return module


def changed_in(*nodes: ast.AST) -> dict[str, bool]:
    """The names that this code binds, and (True) those whose value it may change in place."""
    found: dict[str, bool] = {}
    for node in (each for root in nodes for each in ast.walk(root)):
        match node:
            case ast.Attribute(ast.Name(name), method) if method in MUTATORS:
                found[name] = True
            case ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del()):
                found[name] = True
            case ast.Name(name, ast.Store()) | ast.MatchAs(_, str(name)) | ast.FunctionDef(name):
                found.setdefault(name, False)
    return found


def bound_in(function: Function) -> list[str]:
    """Its own variables, but for the parameters."""
    nodes = [each for statement in body_of(function) for each in ast.walk(statement)]
    inner = {e for n in nodes if isinstance(n, ast.comprehension) for e in ast.walk(n.target)}
    names = [
        e.id
        for e in nodes
        if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Store) and e not in inner
    ]
    return names + [
        e.name for e in nodes if isinstance(e, ast.MatchAs | ast.FunctionDef) and e.name
    ]


@cache
def owned(function: Function) -> frozenset[str]:
    """The variables that only ever hold a new collection, which nothing else can refer to."""
    parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}
    shared = {each.arg for each in parents if isinstance(each, ast.arg)}
    shared |= {each.name or "" for each in parents if isinstance(each, ast.MatchAs)}
    names = [each for each in parents if isinstance(each, ast.Name)]
    for node in names:
        match parents[node]:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value) if target is node:
                is_made = isinstance(value, ast.Call) and getattr(value.func, "id", "") in _MAKERS
                is_own = is_made or isinstance(value, _FRESH)
            case ast.Attribute(_, name) as method:
                call = parents[method]
                is_own = isinstance(call, ast.Call) and call.func is method
                is_own = is_own and (name not in _VIEWS or _is_looked_at(call, parents[call]))
            case ast.Subscript() | ast.Return() | ast.AugAssign():
                is_own = True
            case parent:
                is_own = isinstance(node.ctx, ast.Load) and _is_looked_at(node, parent)
        if not is_own:
            shared.add(node.id)
    return frozenset(each.id for each in names if isinstance(each.ctx, ast.Store)) - shared


def changes_what_it_is_given(function: Function) -> bool:
    for node in ast.walk(function):
        match node:
            case ast.Attribute(owner, name) if name in MUTATORS:
                pass
            case ast.Subscript(owner, _, ast.Store() | ast.Del()):
                pass
            case ast.AugAssign(ast.Name(name) as owner) if not _is_scalar(function, name):
                pass
            case _:
                continue
        if getattr(owner, "id", None) not in owned(function):
            return True
    return False


def _is_scalar(function: Function, name: str) -> bool:
    """It is only ever set to a literal number or text, so `+=` makes a new one."""
    nodes = list(ast.walk(function))
    stores = sum(
        isinstance(e, ast.Name) and e.id == name and isinstance(e.ctx, ast.Store) for e in nodes
    )
    for node in nodes:
        match node:
            case ast.arg(own) if own == name:
                return False
            case ast.AugAssign(ast.Name(own)) | ast.Assign(
                [ast.Name(own)], ast.Constant() | ast.Call(ast.Name("Decimal"))
            ) if own == name:
                stores -= 1
    return stores == 0


def _is_looked_at(node: ast.AST, parent: ast.AST) -> bool:
    if isinstance(parent, ast.Call):
        return getattr(parent.func, "id", "") in READERS
    is_a_test = isinstance(parent, ast.IfExp) and parent.test is node
    return is_a_test or isinstance(parent, (*_LOOKERS, ast.For, ast.comprehension))


def is_only_read(module: Module, name: str, depth: int, within: ast.AST | None = None) -> bool:
    """No code of the module changes the collection of this name, or lets it out of sight.

    `depth` counts the collections that can change, one inside the other.
    """
    seen: set[Any] = set()

    def by_name(name: str, depth: int, within: ast.AST | None) -> bool:
        if depth <= 0 or (name, depth, within) in seen:
            return True
        seen.add((name, depth, within))
        uses = module.uses.get(name, ())
        return all(follow(e, depth) for e in uses if not within or within in module.around(e))

    def bound(target: ast.AST, depth: int) -> bool:
        if isinstance(target, ast.Tuple):
            return all(bound(each, depth) for each in target.elts)
        scope = module.function_of(target)
        return depth <= 0 or (isinstance(target, ast.Name) and by_name(target.id, depth, scope))

    def copied(node: ast.AST, depth: int) -> bool:
        return depth <= 1 or follow(node, depth)

    def passed(call: ast.Call, node: ast.AST, depth: int) -> bool:
        name = getattr(call.func, "id", None)
        functions = [
            f for fs in module.functions.values() for f in fs if getattr(f, "name", "") == name
        ]
        if not functions:
            is_method = getattr(call.func, "attr", "") in _READING_METHODS
            return (name in READERS or is_method) and copied(call, depth)
        if any(each.args.vararg or each.args.kwarg for each in functions):
            return False
        parameters = [
            (f, e.arg) for f in functions for e in ast.walk(f.args) if isinstance(e, ast.arg)
        ]
        return all(by_name(each, depth, function) for function, each in parameters)

    def follow(node: ast.AST, depth: int) -> bool:
        parent, is_run_later = module.parents[node], module.function_of(node) is not None
        if depth <= 0:
            return True
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return not (is_run_later and isinstance(parent, ast.AugAssign))
        match parent:
            case ast.Subscript(owner, _, ast.Load()):
                is_copy = isinstance(parent.slice, ast.Slice)
                return owner is not node or (
                    copied(parent, depth) if is_copy else follow(parent, depth - 1)
                )
            case ast.Subscript(owner):
                return owner is not node or not is_run_later
            case ast.Attribute(_, method):
                call = module.parents[parent]
                if not (isinstance(call, ast.Call) and call.func is parent):
                    return False
                if method in MUTATORS or method.startswith("_"):
                    return not is_run_later and follow(call, depth - 1)
                return follow(call, depth - 1) if method == "get" else copied(call, depth)
            case ast.Call(ast.Attribute(_, "get")):
                return follow(parent, depth)
            case ast.Call():
                return passed(parent, node, depth)
            case ast.keyword():
                call = module.parents[parent]
                return isinstance(call, ast.Call) and passed(call, node, depth)
            case ast.For(target) | ast.comprehension(target):
                return bound(target, depth - 1)
            case ast.Assign(targets):
                return all(bound(each, depth) for each in targets)
            case ast.AnnAssign(target):
                return bound(target, depth)
            case ast.NamedExpr(target):
                return bound(target, depth) and follow(parent, depth)
            case ast.BoolOp() | ast.IfExp():
                return follow(parent, depth)
            case ast.BinOp() | ast.Starred():
                return copied(parent, depth)
            case ast.Dict() | ast.List() | ast.Tuple():
                return depth < 8 and follow(parent, depth + 1)
        return isinstance(parent, (*_LOOKERS, ast.Expr))

    return by_name(name, depth, within)
