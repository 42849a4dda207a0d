#pragma once
#include <adlir/thrust/all.h>
