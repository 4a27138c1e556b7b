#include "drivers/spec.h"
