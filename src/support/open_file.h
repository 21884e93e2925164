// Open files. Intermediate files have no name, so none can be left behind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "support/destination.h"

namespace tilewright {

// Failures throw InputError, since the usual cause is a full disk or a wrong path.
class File {
 public:
  static File in_memory();
  static File temporary();  // On the disk of TMPDIR.
  // Appears at `path` on `publish`, and else not at all. Where the file system allows, it has no name until then.
  // A symbolic link is followed, and a pipe or a device is written into.
  static File pending(const std::string& path, int permissions = 0666);
  static File open(const std::string& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  // Names it in this process, and in a program that inherits it.
  std::string proc_path() const;
  std::int64_t size() const;

  // What lies between the old end and `offset` reads as zeros.
  void write_at(std::int64_t offset, std::span<const std::byte> bytes) const;
  void append(std::string_view text) const { write_at(size(), std::as_bytes(std::span(text))); }
  std::string read(std::int64_t most_bytes) const;  // From the start.

  void publish();

 private:
  File(int descriptor, std::string path);
  static File beside(const std::string& path, int permissions);
  void copy_to_stream() const;
  [[noreturn]] void fail(std::string_view action) const;

  int descriptor_;
  std::string path_;          // For messages.
  Destination destination_;   // Of a pending file.
  std::string partial_path_;  // The name of a pending file, if it has one.
};

// Throws the InputError for `errno`. `action` is a verb, such as "read".
[[noreturn]] void refuse_file(const std::string& path, std::string_view action);

}  // namespace tilewright
