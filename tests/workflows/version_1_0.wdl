version 1.0

import "library.wdl" as lib

workflow sameness {
  input {
    Array[Sample] samples
    File index
    Int? unset
    Int? nulled = 5
    Float tiny = 0.00000005
  }

  scatter (sample in samples) { call lib.per_sample { input: sample = sample } }
  scatter (i in range(2)) {
    if (i > 0) {
      scatter (j in [10, 20]) { call lib.count as inner { input: file = index, offset = i + j } }
    }
  }
  scatter (none in range(0)) { call lib.count as never { input: file = index } }
  if (defined(unset)) { call lib.count as skipped { input: file = index } }
  call lib.count as open { input: file = write_lines(["a", "b", "c"]) }
  call placeholders { input: with_default = unset, reads = samples[0].reads, index = index, tiny = tiny }
  call files
  call second_try

  output {
    Array[Array[String]] long = per_sample.long
    Array[Array[Int]?] nested = inner.lines
    Array[Int] empty = never.lines
    Int? absent = skipped.lines
    Int? nulled_out = nulled
    Int opened = open.lines
    Array[String] said = placeholders.said
    Array[File] globbed = files.globbed
    File? missing = files.missing
    Map[String, Int] table = files.table
    Sample parsed = files.parsed
    Pair[Int, String] pair = (second_try.code, "x")
  }
}

task placeholders {
  input {
    Array[File] reads
    File index
    Int with_default = 7
    Float tiny
    String? flag
    Int? number
    Boolean verbose = true
    Array[String]? no_list
  }
  String prefix = sub(basename(index), "\\.(fa|fasta)$", "_$1")
  Map[String, Int] map = {"k": 1}
  Float large = 10000000
  File names = write_lines([prefix])

  command {
      echo ~{"-x " + flag} ${default="none" flag} ~{number * 2} ~{sep="," no_list} ~{default=5 number}.
      echo ~{true="-v" false="-q" verbose} ~{with_default} ~{tiny} ~{large} ~{-7 / 2} ~{prefix} \
        continued
      echo ~{flag != "a"} ~{if defined(flag) then "yes" else "no"}.

      cat ~{sep=" " reads} ~{index} ~{names} | wc -l
      cat ~{write_tsv([["a", "b"], ["c", "d"]])} ~{write_map(map)} ~{write_lines([])} ~{write_json(map)}
  }
  output { Array[String] said = read_lines(stdout()) }
}

task files {
  command <<<
    mkdir deep sub.txt; touch b.txt deep/a.txt .hidden.txt c.log
    printf ' padded \n\n' >text; printf 'a\r\n\r\nb\n\n\n' >lines; printf 'a\t\t\n\nb\tc\n' >tsv
    printf 'a\t1\na\t2\nb\t3\n' >map; echo TRUE >boolean; head -c 2048 /dev/zero >sized
    echo '{"name": "n", "reads": [], "lane": 2.0}' >json
    shell=${HOME:+set}; echo "$shell"
  >>>
  output {
    Array[File] globbed = glob("{deep/*,b*,c*}.{txt,log}")
    File? missing = "not there"
    Array[File?] some = ["b.txt", "nope"]
    String text = read_string("text")
    Array[String] lines = read_lines("lines")
    Array[Array[String]] tsv = read_tsv("tsv")
    Map[String, Int] table = read_map("map")
    Boolean boolean = read_boolean("boolean")
    Float kilobytes = size("sized", "KB")
    Sample parsed = read_json("json")
  }
}

task second_try {
  command <<< case $PWD in */attempt-2/*) exit 3;; esac >>>
  runtime { continueOnReturnCode: [3]  maxRetries: 1  memory: "100 MB" }
  output { Int code = 3 }
}
