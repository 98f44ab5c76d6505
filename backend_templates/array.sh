#!/bin/bash
# A job array. Each element runs the script of one task's job, and tells it the id that it goes by.
case "{{ index }}" in
{% for script in scripts %}
  {{ loop.index }}) exec /bin/bash {{ script | shell }} "{{ job_id }}" ;;
{% endfor %}
esac
echo "launcher: this array has no element {{ index }}. Does an extra-param ask for an array of its own?" >&2
exit 1
