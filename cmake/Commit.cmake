# A script: writes OUT, a source that defines plumb::cli::build_commit for the checkout in SOURCE.
# Sources that are not a checkout of their own may lie inside someone else's.
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=* OUTPUT_VARIABLE commit
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT "${commit}" MATCHES "^[0-9a-f]")
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUT} CONTENT "namespace plumb::cli {\nextern const char* const build_commit = \"${commit}\";\n}\n")
