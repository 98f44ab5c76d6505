#!/bin/bash
# The job that runs {{ name }}. The runner records its start, its end and what it used.
launcher_job_id=${1:-{{ job_id }}}
set --  # or a script that job-setup sources would take the id for its own argument
cd {{ work_dir | shell }} || exit
{% if on_slurm %}
[ "$TMPDIR" != /tmp ] || unset TMPDIR  # Slurm's own default, which is often small
{% endif %}
{% if setup %}

{ {{ setup }}
} || { status=$?; echo "launcher: job-setup failed with exit code $status." >&2; exit $status; }

{% endif %}
{% for line in preamble %}
{{ line }}
{% endfor %}
exec {{ python | shell }} -I -S {{ runner | shell }} {{ options | map("shell") | join(" ") }} \
  {{ prefix | shell }} "$launcher_job_id" {{ stop | shell }} \
  {{ command }}
