version 1.0

# Run once for each jar: it makes Cromwell migrate a database, and load the classes that real runs will need.
workflow warm_up {
  scatter (n in [1]) {
    call step { input: text = "~{n}" }
  }
  output {
    Array[Int] numbers = step.number
  }
}

task step {
  input {
    String text
  }
  command <<<
    cat ~{write_lines([text])} | tee copy.txt
  >>>
  runtime {
    memory: "1 GB"
  }
  output {
    Int number = read_int(stdout())
    Array[File] copies = glob("*.txt")
  }
}
