version 1.0

# Each task notes in `counter` when and where it begins and ends. The nested scatter runs as subworkflows.
workflow counted {
  input { File data  String counter }
  call step as first { input: name = "first", after = [data], counter = counter }
  scatter (i in range(2)) {
    scatter (j in range(2)) {
      call step as inner { input: name = "inner-~{i}-~{j}", after = [first.out], counter = counter, seconds = 1 + i + 2 * j }
    }
    call step as outer { input: name = "outer-~{i}", after = inner.out, counter = counter }
  }
  call step as last { input: name = "last", after = outer.out, counter = counter }
  output { String digest = read_string(last.out) }
}

task step {
  input { String name  Array[File] after  String counter  Int seconds = 2 }
  command <<<
    set -e -o pipefail
    echo "begin ~{name} $(date +%s.%N) $PWD" >>~{counter}
    sleep ~{seconds}
    cat ~{sep=" " after} | md5sum | cut -c1-32 >out.txt
    echo "end ~{name} $(date +%s.%N) $PWD" >>~{counter}
  >>>
  runtime { memory: "256 MB"  time: "10m" }
  output { File out = "out.txt" }
}
