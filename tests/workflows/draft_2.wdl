workflow old {
  File index
  Float whole = 7
  Float follows = whole + 0
  Int? unset
  Map[String, Int] sizes = {"a": 1, "b": 2}

  scatter (entry in sizes) {
    call say { input: word = entry.left, times = entry.right, half = whole / 2, passed = follows / 2, maybe = unset }
  }
  call gather { input: words = say.said, index = index }

  output {
    say.*
    gather.lines
  }
}

task say {
  String word
  Int times
  Float half
  Float passed
  Int? maybe
  Float own = 7
  Float derived = times * 7
  Float summed = 3 + 4
  String shouted = word + "!"

  command <<<
    echo ${shouted} ${times} ${half} ${own / 2} ${derived / 2} ${summed / 2} ${passed} ${"-m " + maybe} ~{word}
    touch empty
  >>>
  output {
    String said = read_string(stdout())
    Array[String] none = read_lines("empty")
  }
}

task gather {
  Array[String] words
  File index
  command {
    cat ${write_lines(words)} ${index}
  }
  output {
    Array[String] lines = read_lines(stdout())
    Int unused = 1
  }
}
