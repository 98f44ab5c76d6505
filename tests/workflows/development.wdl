version development

workflow newest {
  input { File index }
  Int? nothing = None
  call make
  call list after make { input: folder = make.folder, index = index }
  output {
    Array[String] listed = list.listed
    String joined = sep("-", suffix(".x", quote(["a", "b"])))
    Map[String, Array[Int]] collected = collect_by_key([("a", 1), ("b", 2), ("a", 3)])
    Array[String] names = keys(as_map([("p", 1), ("q", 2)]))
    Float least = min(3, 2.5)
    String digits = sub("a1b22", "([[:digit:]]+)", "<$1>")
    Int first = select_first([nothing, 4])
  }
}

task make {
  command <<< mkdir made; touch made/one made/two >>>
  output { Directory folder = "made" }
}

task list {
  input { Directory folder  File index }
  command <<< ls ~{folder}/; cat ~{index} >>>
  output { Array[String] listed = read_lines(stdout()) }
}
