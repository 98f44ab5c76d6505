version 1.0

struct Sample {
  String name
  Array[File] reads
  Int? lane
}

workflow per_sample {
  input { Sample sample  Int least = 2 }
  scatter (read in sample.reads) {
    call count { input: file = read }
    if (count.lines >= least) { String kept = basename(read) }
  }
  output { Array[String] long = select_all(kept)  Array[Int] lines = count.lines }
}

task count {
  input { File file  Int offset = 0  String? unit = "lines" }
  command <<< echo $(( $(wc -l <~{file}) + ~{offset} )) # ~{unit} >>>
  output { Int lines = read_int(stdout()) }
}
