#!/bin/bash
# A leader job: launcher itself. Its settings and its run are in the folder named below, not on this command line.
cd {{ cwd | shell }} || exit
{% if setup %}

{{ setup }}

{% endif %}
export LAUNCHER_HOME={{ home | shell }}
# Where memory is limited by address space, each of glibc's arenas would count 64 MB.
export MALLOC_ARENA_MAX=2
exec {{ python | shell }} -P -m caper_like hpc lead {{ folder | shell }}
