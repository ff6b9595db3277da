#include "common/schema/section.h"

#include <utility>

namespace gpurun::schema {

void UntypedSection::add(const std::string& name, const TypeDoc& value, const std::string& help,
                         const Node& initial, const Key& key) {
  const bool bare = initial.is_text() && !initial.text.empty();
  docs.push_back({name, help, "`" + (bare ? initial.text : to_flow_yaml(initial)) + "`", value});
  keys.push_back(key);
}

TypeDoc UntypedSection::describe(const std::string& heading) const {
  TypeDoc doc = doc_of_section(docs, shorthand);
  doc.heading = heading;
  return doc;
}

bool UntypedSection::read(const Node& node, const TypeDoc& doc, void* value, Reader& reader) const {
  const std::size_t earlier = reader.problem_count();
  const bool fits = reader.read_keys(node, doc, [&](std::size_t index, const Node& item) {
    return keys[index].read(item, value, reader);
  });
  if (!fits || reader.problem_count() > earlier) return fits;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const std::string& name = docs[i].name;
    if (!keys[i].applies || keys[i].applies(value) || !reader.given(name)) continue;
    reader.report(reader.place(name), "`" + reader.key(name) + "` is only for " + keys[i].scope,
                  "remove it, since it would have no effect here");
  }
  if (reader.problem_count() > earlier) return true;
  for (const auto& rule : checks) rule(value, reader);
  return true;
}

Node UntypedSection::write(const void* value) const {
  Node map = Node::map();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (keys[i].applies && !keys[i].applies(value)) continue;
    if (Node item = keys[i].write(value); !item.is_null()) map.add(docs[i].name, std::move(item));
  }
  return map;
}

}  // namespace gpurun::schema
