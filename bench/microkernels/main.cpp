#include "plumb/microkernels/race.h"

int main(int argc, char** argv) { return plumb::race_kernels(argc, argv); }
