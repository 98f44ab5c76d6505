version 1.0

workflow alignment {
  input { File genome  Array[File] fastqs }
  call index { input: genome = genome }
  scatter (fastq in fastqs) { call align { input: fastq = fastq, index = index.files } }
  call merge { input: bams = align.bam }
  output { File sam = merge.sam  Int mapped = merge.mapped }
}

task index {
  input { File genome }
  command <<< bwa index -p genome ~{genome} >>>
  output { Array[File] files = glob("genome.*") }
}

task align {
  input { File fastq  Array[File] index }
  String bam_name = basename(fastq, ".fq") + ".bam"
  command <<<
    set -euo pipefail
    bwa mem "$(dirname ~{index[0]})/genome" ~{fastq} | samtools sort -o ~{bam_name}
  >>>
  runtime { memory: "1 GB" }
  output { File bam = bam_name }
}

task merge {
  input { Array[File] bams }
  command <<<
    set -euo pipefail
    samtools merge - ~{sep=" " bams} | samtools view >reads.sam
    samtools merge - ~{sep=" " bams} | samtools view -c -F 4
  >>>
  output { File sam = "reads.sam"  Int mapped = read_int(stdout()) }
}
