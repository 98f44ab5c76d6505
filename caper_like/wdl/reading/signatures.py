"""What each function of the standard library takes and gives, and the version that brought that form.

X and Y stand for any type, P for any primitive one, and Text for a String that is nothing else.
"""

import functools

from msgspec import Struct

from caper_like.wdl.types import Type, parse_type

_FORMS = {
    "0": """
        floor Float > Int; ceil Float > Int; round Float > Int
        sub String String String > String; basename String > String; basename String String > String
        glob String > Array[File]; stdout > File; stderr > File; size X > Float; size X String > Float
        read_string File > String; read_int File > Int; read_float File > Float; read_boolean File > Boolean
        read_lines File > Array[String]; read_tsv File > Array[Array[String]]; read_map File > Map[String,String]
        read_json File > Any; read_object File > Object; read_objects File > Array[Object]
        write_lines Array[P] > File; write_tsv Array[Array[P]] > File; write_map Map[P,P] > File; write_json X > File
        write_object Object > File; write_objects Array[Object] > File; write_tsv Array[Object] > File
        prefix String Array[P] > Array[String]; length Array[X] > Int; range Int > Array[Int]
        transpose Array[Array[X]] > Array[Array[X]]; flatten Array[Array[X]] > Array[X]
        cross Array[X] Array[Y] > Array[Pair[X,Y]]; zip Array[X] Array[Y] > Array[Pair[X,Y]]
        select_first Array[X?] > X; select_all Array[X?] > Array[X]; defined X > Boolean
    """,
    "1.1": """
        min Int Int > Int; min Float Float > Float; max Int Int > Int; max Float Float > Float
        sep String Array[P] > String; suffix String Array[P] > Array[String]
        quote Array[P] > Array[String]; squote Array[P] > Array[String]
        unzip Array[Pair[X,Y]] > Pair[Array[X],Array[Y]]; keys Map[X,Y] > Array[X]
        as_pairs Map[X,Y] > Array[Pair[X,Y]]; as_map Array[Pair[X,Y]] > Map[X,Y]
        collect_by_key Array[Pair[X,Y]] > Map[X,Array[Y]]
    """,
    "1.2": """
        find String String > String?; matches String String > Boolean
        join_paths Directory String > String; join_paths Directory Array[String] > String
        join_paths File String > String; join_paths File Array[String] > String; join_paths Array[String] > String
        contains Array[X] Y > Boolean; chunk Array[X] Int > Array[Array[X]]; values Map[X,Y] > Array[Y]
        contains_key Map[X,Y] P > Boolean; contains_key Object String > Boolean
        contains_key Object Array[String] > Boolean; keys Object > Array[String]
        select_first Array[X?] X > X; length Map[X,Y] > Int; length Object > Int; length Text > Int
        read_tsv File Boolean > Any; read_tsv File Boolean Array[String] > Array[Object]
        write_tsv Array[Array[P]] Boolean Array[String] > File
        write_tsv Array[Object] Boolean > File; write_tsv Array[Object] Boolean Array[String] > File
    """,
    "1.3": "split String String > Array[String]",
}
_WRITTEN = [
    (since, *form.split()) for since, forms in _FORMS.items() for form in forms.strip().replace("\n", ";").split(";")
]
FUNCTIONS = {name for _, name, *_ in _WRITTEN}


class Signature(Struct, frozen=True):
    since: str
    parameters: tuple[Type, ...]
    result: Type


@functools.cache
def signatures_of(function: str) -> list[Signature]:
    return [
        Signature(since, tuple(map(parse_type, parameters)), parse_type(result))
        for since, name, *parameters, _, result in _WRITTEN
        if name == function
    ]
