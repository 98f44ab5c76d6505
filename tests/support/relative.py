"""A workflow with relative paths, and folders that each have other files of those names."""

from tests.support.cli import write

WDL = """version 1.0
workflow w {
  input { File default = "data.txt"  File typed }
  PRIVATE
  call t { input: files = [default, typed, private] }
  output { String words = t.words  File copy = t.copy }
}
task t {
  input { Array[File] files  File own = "data.txt" }
  command <<< echo $(cat ~{sep=" " files} ~{own}) >copy >>>
  output { String words = read_string("copy")  File copy = "copy" }
}
"""


def project(folder, private='File private = "data.txt"'):
    write(f"{folder}/data.txt", f"{folder}\n")
    write(f"{folder}/o.json", {"final_workflow_outputs_dir": "final", "use_relative_output_paths": True})
    return write(f"{folder}/w.wdl", WDL.replace("PRIVATE", private)).parent
