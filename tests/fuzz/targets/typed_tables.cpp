// The formats of tables other than delimited text. Parquet has no target, since its bytes are read
// by DuckDB in a process of its own; what that prints is read as JSON is.
#include <fmt/core.h>
#include <zlib.h>

#include <array>

#include "tests/fuzz/target.h"

namespace gpurun::fuzz {
namespace {

void prepare_file(std::string_view name, std::string_view bytes) {
  DataRequest request{.places = {.file = "job.yaml"}};
  request.spec.train.files = {scratch_file(name, bytes)};
  request.spec.target = {"y"};
  prepare_and_check(request);
}

void read_json_table(std::string_view bytes) {
  const bool by_lines = (take_variant(bytes) & 1U) != 0;
  prepare_file(by_lines ? "train.jsonl" : "train.json", bytes);
}

std::string little_endian(std::size_t value, int bytes) {
  std::string text;
  for (; bytes > 0; --bytes, value >>= 8U) text += static_cast<char>(value);
  return text;
}

/// The texts between form feeds as the parts of a workbook. Chance would not find their checksums.
std::string zipped_parts(std::string_view parts) {
  std::string files;
  std::string directory;
  constexpr auto kParts = std::to_array<std::string_view>(
      {"xl/s.xml", "xl/t.xml", "xl/f.xml", "xl/w.xml", "xl/_rels/w.xml.rels", "_rels/.rels"});
  for (const std::string_view name : kParts) {
    const std::string part(parts.substr(0, parts.find('\f')));
    parts.remove_prefix(std::min(part.size() + 1, parts.size()));
    const std::string entry =
        little_endian(20, 2) + little_endian(0, 8) +
        little_endian(crc32_z(0, reinterpret_cast<const Bytef*>(part.data()), part.size()), 4) +
        little_endian(part.size(), 4) + little_endian(part.size(), 4) +
        little_endian(name.size(), 4);
    directory += fmt::format("PK\1\2{}{}{}{}{}", little_endian(20, 2), entry, std::string(10, '\0'),
                             little_endian(files.size(), 4), name);
    files += fmt::format("PK\3\4{}{}{}", entry, name, part);
  }
  return fmt::format("{0}{1}PK\5\6{2}{3}{3}{4}{5}{6}", files, directory, little_endian(0, 4),
                     little_endian(kParts.size(), 2), little_endian(directory.size(), 4),
                     little_endian(files.size(), 4), little_endian(0, 2));
}

void read_workbook(std::string_view bytes) {
  const bool whole = (take_variant(bytes) & 1U) != 0;
  prepare_file("train.xlsx", whole ? std::string(bytes) : zipped_parts(bytes));
}

}  // namespace

Target json_table_target() {
  const std::string lines = R"({"x": 1.234, "k": {"a": "007", "b": [1, {"c": 2}]}, "y": true}
{"x": NaN, "k": null, "seen_at": 1706693400123, "y": false}
{"y": true, "X": "2", "k": {"a": "\u00e9"}, "seen_at": 1706693500000}
)";
  return {"json_table",
          read_json_table,
          {'\1' + lines, '\1' + gzipped(lines),
           "\2[\n {\"x\": -1e3, \"y\": 2.5},\n {\"x\": 4, \"y\": 0.5},\n {\"x\": 5, \"y\": 7}]"},
          {"{", "}", "[", "]", ",", ":", "\"", "\\", "\n", "null", "NaN", "-Infinity", "1e999",
           "86400000000", "-9223372036854775808", "\\u0000", "\\ud800", "\"\"", "\xEF\xBB\xBF"}};
}

Target workbook_target() {
  const std::string parts =
      R"(<w><row r="2"><c r="B2" t="s"><v>0</v></c><c t="s"><v>1</v></c><c t="s"><v>2</v></c></row>
<row><c r="B3" s="1"><v>45000.5</v></c><c s="2"><f>1</f><v>0.25</v></c><c t="b"><v>1</v></c></row>
<row><c r="B4" s="1"><v>61</v></c><c t="e"><v>#N/A</v></c><c t="b"><v>0</v></c></row>
<row r="7"><c r="C7" t="inlineStr"><is><t>5%</t></is></c><c t="b"><v>1</v></c></row></w>)"
      "\f<s><si><t>d</t></si><si><r><t>x_x0041_</t></r><rPh><t>e</t></rPh></si><si><t>y</t></si></"
      "s>"
      "\f"
      R"(<s><numFmts><numFmt numFmtId="164" formatCode="[$-407]d\.m&quot;y&quot; h"/></numFmts>
<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/><xf numFmtId="9"/></cellXfs></s>)"
      "\f"
      R"(<w><workbookPr date1904="0"/><sheet name="a" r:id="1"/><calcPr fullCalcOnLoad="1"/></w>)"
      "\f"
      R"(<r><Relationship Id="1" Type="/worksheet" Target="s.xml"/><Relationship Type="/styles"
Target="/xl/f.xml"/><Relationship Type="/sharedStrings" Target="t.xml"/></r>)"
      "\f"
      R"(<r><Relationship Type="/officeDocument" Target="xl/w.xml"/></r>)";
  return {"workbook",
          read_workbook,
          {'\2' + parts, '\1' + zipped_parts(parts)},
          {"<row/>", "<c/>", "<c><v>7</v></c>", "<f/>", "XFD", "1048576", "-1", "1e308", "0", "46",
           "[h]", "00000", "_x0000_", "_xD800_", "Total", " state=\"hidden\"", "<!DOCTYPE a>"}};
}

}  // namespace gpurun::fuzz
