//===- Serialization.cpp - A compiled kernel as bytes ---------------------===//
//
// The bytes are a checksum, then fields that each begin with their length: the
// build's hash, a JSON header, the input with the paths of its tools, and the
// stages that the header lists.
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using support::endian::read64le;
using support::endian::write64le;

namespace tegula {

constexpr size_t wordBytes = sizeof(uint64_t);

static json::Value toJSON(const SourceLocation &location) {
  return json::Object{{"file", json::fixUTF8(location.file)},
                      {"line", location.line},
                      {"column", location.column}};
}

static bool fromJSON(const json::Value &value, SourceLocation &location,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("file", location.file) &&
         object.map("line", location.line) &&
         object.map("column", location.column);
}

static json::Value toJSON(const Message &message) {
  json::Object fields;
  for (const auto &[name, value] : message.fields)
    fields[name] = value;
  return json::Object{{"warning", message.severity == TEGULA_SEVERITY_WARNING},
                      {"text", json::fixUTF8(message.text)},
                      {"stack", message.stack},
                      {"id", message.id},
                      {"fields", std::move(fields)}};
}

static bool fromJSON(const json::Value &value, Message &message,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  bool warning = false;
  if (!object || !object.map("warning", warning))
    return false;
  message.severity = warning ? TEGULA_SEVERITY_WARNING : TEGULA_SEVERITY_REMARK;
  return object.map("text", message.text) &&
         object.map("stack", message.stack) && object.map("id", message.id) &&
         object.map("fields", message.fields);
}

static json::Value toJSON(const PtxasReport &report) {
  return json::Object{{"registers", report.registers},
                      {"stack_bytes", report.stackBytes},
                      {"spill_store_bytes", report.spillStoreBytes},
                      {"spill_load_bytes", report.spillLoadBytes},
                      {"wgmma_serialized", report.wgmmaSerialized},
                      {"log", json::fixUTF8(report.log)}};
}

static bool fromJSON(const json::Value &value, PtxasReport &report,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("registers", report.registers) &&
         object.map("stack_bytes", report.stackBytes) &&
         object.map("spill_store_bytes", report.spillStoreBytes) &&
         object.map("spill_load_bytes", report.spillLoadBytes) &&
         object.map("wgmma_serialized", report.wgmmaSerialized) &&
         object.map("log", report.log);
}

static void appendField(std::string &bytes, StringRef field) {
  char length[wordBytes];
  write64le(length, field.size());
  bytes.append(length, wordBytes).append(field);
}

static std::optional<StringRef> consumeField(StringRef &bytes) {
  if (bytes.size() < wordBytes)
    return std::nullopt;
  uint64_t length = read64le(bytes.data());
  if (length > bytes.size() - wordBytes)
    return std::nullopt;
  StringRef field = bytes.substr(wordBytes, length);
  bytes = bytes.drop_front(wordBytes + length);
  return field;
}

/// The options that decide the code. The folder for dumps is left out.
static json::Value toJSON(const Request &request) {
  return json::Object{
      {"first_stage", static_cast<unsigned>(request.firstStage)},
      {"last_stage", static_cast<unsigned>(request.lastStage)},
      {"simulate", request.simulate},
      {"has_ptxas", request.ptxas.has_value()},
      {"has_libdevice", request.libdevice.has_value()}};
}

static bool fromJSON(const json::Value &value, Request &request,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  unsigned first = 0, last = 0;
  bool hasPtxas = false, hasLibdevice = false;
  if (!object || !object.map("first_stage", first) ||
      !object.map("last_stage", last) || first > last || last >= numStages ||
      !object.map("simulate", request.simulate) ||
      !object.map("has_ptxas", hasPtxas) ||
      !object.map("has_libdevice", hasLibdevice))
    return false;
  request.firstStage = static_cast<tegula_stage>(first);
  request.lastStage = static_cast<tegula_stage>(last);
  if (hasPtxas)
    request.ptxas.emplace();
  if (hasLibdevice)
    request.libdevice.emplace();
  return true;
}

/// The fields that follow the header, because they need not be UTF-8.
template <typename MaybeConstRequest>
static auto getTexts(MaybeConstRequest &request) {
  SmallVector<decltype(&request.text), 3> texts = {&request.text};
  for (auto *path : {&request.ptxas, &request.libdevice})
    if (*path)
      texts.push_back(&**path);
  return texts;
}

std::string serialize(const Compilation &compilation) {
  std::vector<unsigned> stages;
  for (unsigned stage = 0; stage < numStages; ++stage)
    if (compilation.stages[stage])
      stages.push_back(stage);
  std::string header;
  raw_string_ostream(header) << json::Value(
      json::Object{{"kernel", compilation.info},
                   {"request", *compilation.request},
                   {"architecture", compilation.architecture->name},
                   {"ptxas", compilation.ptxas},
                   {"ptx_complete", compilation.ptxComplete},
                   {"messages", compilation.messages},
                   {"stages", stages}});

  std::string bytes(wordBytes, '\0');
  appendField(bytes, tegula_build_hash());
  appendField(bytes, header);
  for (const std::string *text : getTexts(*compilation.request))
    appendField(bytes, *text);
  for (const std::optional<std::string> &stage : compilation.stages)
    if (stage)
      appendField(bytes, *stage);
  write64le(bytes.data(), xxh3_64bits(StringRef(bytes).drop_front(wordBytes)));
  return bytes;
}

static bool readFields(StringRef bytes, Compilation &compilation) {
  std::optional<json::Value> header =
      expectedToOptional(json::parse(consumeField(bytes).value_or("")));
  if (!header)
    return false;
  json::Path::Root root;
  json::ObjectMapper object(*header, root);
  Request request;
  std::string architecture;
  std::vector<unsigned> stages;
  if (!object || !object.map("kernel", compilation.info) ||
      !object.map("request", request) ||
      !object.map("architecture", architecture) ||
      !object.map("ptxas", compilation.ptxas) ||
      !object.map("ptx_complete", compilation.ptxComplete) ||
      !object.map("messages", compilation.messages) ||
      !object.map("stages", stages))
    return false;

  for (std::string *text : getTexts(request)) {
    std::optional<StringRef> field = consumeField(bytes);
    if (!field)
      return false;
    *text = field->str();
  }
  request.architecture = architecture;
  compilation.request = std::make_shared<Request>(std::move(request));

  for (unsigned stage : stages) {
    std::optional<StringRef> field = consumeField(bytes);
    if (!field || stage >= numStages)
      return false;
    compilation.stages[stage] = field->str();
  }
  compilation.architecture = findArchitecture(architecture);
  return compilation.architecture;
}

Expected<Compilation> deserialize(StringRef bytes) {
  constexpr const char *damaged = "the serialized kernel is damaged";
  StringRef fields = bytes.substr(wordBytes);
  if (fields.empty() || read64le(bytes.data()) != xxh3_64bits(fields))
    return invalidArgument(damaged);
  if (consumeField(fields) != StringRef(tegula_build_hash()))
    return invalidArgument(
        "the kernel was serialized by another build of tegula");
  Compilation compilation;
  if (!readFields(fields, compilation))
    return invalidArgument(damaged);
  return compilation;
}

} // namespace tegula
