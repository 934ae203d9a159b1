// Everything in ocd::kernels.
#pragma once

#include <ocd/context.hpp>
#include <ocd/loss.hpp>
#include <ocd/oracle.hpp>
#include <ocd/recurrent.hpp>
#include <ocd/view.hpp>
