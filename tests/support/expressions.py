"""Seeded, well-typed WDL 1.0 expressions that have a value, and that meet none of the faults in docs/wdl.md."""

import re

DECLARATIONS = 'Int? none  Int? some = 3  String word = "read_1.fq.gz"  Map[String, Int] sizes = {"a": 1, "b": 2}'
_LEAVES = {
    "Int": ["0", "1", "7", "12", "-5", "-7", 'sizes["b"]', "select_first([none, some])"],
    "Float": ["0.5", "2.0", "-2.5", "0.001", "0.0004", "3.75", "1234.5678"],
    "Boolean": ["true", "false", "defined(none)", "defined(some)"],
    "String": ['"a"', '""', "'it\\'s'", '"x.y/z.bam"', '"tab\\there"', "word", '"10"'],
    "Array[Int]": ["[1, 2, 3]", "[-4]", "range(4)", "select_all([none, some, 9])"],
    "Array[String]": ['["p", "q.txt"]', "[word]"],
}
# <Type> is an expression in brackets, and <Type!> a simple one without.
_FORMS = {
    "Int": [
        *("<Int> + <Int>", "<Int> - <Int>", "<Int> * <Int!>", "<Int> / 3", "<Int> % 4", "<Int> / -2", "-<Int>"),
        *("<Int!> - <Int!> - <Int!>", "<Int!> + <Int!> * <Int!>", "<Int!> * <Int!> % 5 + 17 / 2 * 2"),
        *("floor(<Float>)", "ceil(<Float>)", "round(<Float>)", "length(<Array[Int]>)", "length(<Array[String]>)"),
        *("(<Int>, <String>).left", "[<Int>, <Int>][1]", "if <Boolean> then <Int> else <Int!> + 100"),
        *("length(cross(<Array[Int]>, <Array[String]>))", "zip([<Int>], [<String>])[0].left"),
    ],
    "Float": [
        *("<Float> + <Float>", "<Float> - <Int>", "<Int> * <Float!>", "<Float> / 8", "<Int> / 0.25", "-<Float>"),
        *("<Float> % 1.5", "[<Int>, <Float>][1]", "if <Boolean> then <Float> else <Float>"),
    ],
    "Boolean": [
        *("<Int> < <Int>", "<Int> >= <Float>", "<Float> <= <Float>", "<Int> == <Int>", "<Int> != <Float>"),
        *("<String> == <String>", "<String> > <String>", "!<Boolean>", "<Boolean> == <Int!> < <Int!>"),
        *("<Boolean> && <Boolean>", "<Boolean!> || <Boolean!> && <Boolean!>", "some == <Int>"),
    ],
    "String": [
        *("<String> + <String>", "<String> + <Int>", "<Float> + <String>", "<Int!> + <Int!> + <String>"),
        *('"~{some * 2}:${word}"', '"is ~{defined(some)}~{none}"', '"" + <Float> * 10000000', '"~{range(some + 0)}"'),
        *('basename("d/n" + <String>)', 'basename("n" + <String>, ".gz")', 'sub(<String>, "[aeiou]", "_")'),
        *('sub(<String>, "^(.)(.*)$", "$2$1")', 'sub(<String>, "\\\\.\\\\w+$", "")', 'sub(<String>, "x*", "-")'),
        *("if <Boolean> then <String> else <String>", "(<Int>, <String>).right", '{"k": <String>}["k"]'),
    ],
    "Array[Int]": [
        *("[<Int>, <Int>]", "flatten([<Array[Int]>, <Array[Int]>])", "range(length(<Array[String]>))"),
        *("transpose([[<Int>, 1], [2, <Int>]])[0]", "select_all([none, <Int>])"),
    ],
    "Array[String]": ["[<String>, <String>]", "prefix(<String>, <Array[Int]>)", 'prefix("-f ", <Array[String]>)'],
}
TYPES = list(_FORMS)
_HOLE = re.compile(r"<(Int|Float|Boolean|String|Array\[\w+\])(!?)>")


def generate(kind, dice, depth=3):
    def filled(hole):
        inner = generate(hole[1], dice, 0 if hole[2] else depth - dice.choice([1, 1, 2]))
        return inner if hole[2] else f"({inner})"

    return _HOLE.sub(filled, dice.choice(_FORMS[kind])) if depth > 0 else dice.choice(_LEAVES[kind])
