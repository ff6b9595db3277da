#pragma once

#include <span>
#include <string>
#include <vector>

#include "trainer/data/sources/json/key_survey.h"
#include "trainer/data/sources/table/table.h"

// JSON has no dates, and pandas and JavaScript write them as milliseconds since 1970.
namespace gpurun {

[[nodiscard]] ColumnKey::Epoch epoch_of(const SurveyedKey& key);

/// Decides, for all training files at once, which columns of numbers are dates. Only those about
/// which the job says nothing are guessed, and only those keep an `epoch` beyond `possible`.
void settle_epoch_dates(std::span<Table::File> files, const std::vector<std::string>& names,
                        const DataSpec& spec);
/// Names the guesses of either kind.
void report_epoch_dates(std::span<const Table::File> files, const std::vector<std::string>& names,
                        std::vector<Notice>& notices);

}  // namespace gpurun
