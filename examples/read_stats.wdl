version 1.0

import "fastq_qc.wdl"

struct Sample {
  String name
  Array[File]+ fastqs
}

workflow read_stats {
  meta {
    description: "Read statistics for gzipped FASTQ samples, merged into one table."
  }

  input {
    Array[Sample]+ samples
    Int min_quality = 30
  }

  parameter_meta {
    samples: "Each sample's name and its gzipped FASTQ files (Phred+33)."
    min_quality: "Bases of this Phred quality or better count as good."
  }

  scatter (sample in samples) {
    call fastq_qc.sample_qc {
      input: name = sample.name, fastqs = sample.fastqs, min_quality = min_quality
    }
  }

  call merge_rows { input: rows = sample_qc.row, min_quality = min_quality }

  output {
    File report = merge_rows.report
    Int total_reads = merge_rows.total_reads
  }
}

task merge_rows {
  input {
    Array[File] rows
    Int min_quality
  }

  command <<<
    set -euo pipefail
    printf 'sample\treads\tbases\tmean_length\tgc_percent\tq~{min_quality}_percent\n' > report.tsv
    while read -r row; do cat "$row"; done < '~{write_lines(rows)}' >> report.tsv
    awk -F '\t' 'NR > 1 { reads += $2 } END { print reads }' report.tsv
  >>>

  output {
    File report = "report.tsv"
    Int total_reads = read_int(stdout())
  }
}
