// What a worker needs of its operating system, beyond what the runtime does. The folders linux/ and windows/ each
// implement it.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>

namespace tilewright {

// Equal for two processes that run on one machine.
std::string machine_identity();
// Sets the process up for steady times. Returns how many little cores it leaves idle.
int prepare_for_timing();

bool is_input_a_terminal();
// Reads at least one byte of standard input, and returns how many. Zero at its end.
std::size_t read_input(std::span<std::byte> bytes);
// Ends the process if nobody reads standard output any more.
void write_output(std::span<const std::byte> bytes);
// Waits that long, unless it sees sooner that the tuner has gone.
bool has_tuner_gone(std::chrono::milliseconds wait);

// From now on only `write_output` reaches the tuner, and whatever else is printed goes to standard error.
void reserve_output();

// From now on, a crash writes a Reply with its cause, and ends the process.
void report_crashes();
// Runs no destructors.
[[noreturn]] void end_process(int status);

}  // namespace tilewright
