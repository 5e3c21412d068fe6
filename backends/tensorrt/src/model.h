// What a request comes to: a model that is ready to run, or only its engine.
#pragma once

#include "plans.h"
#include "session.h"

struct rldb_model {
    rldb::Plan plan;
    std::unique_ptr<rldb::Session> session;
};

namespace rldb {

std::unique_ptr<rldb_model> load_model(const rldb_load_request &request);

Plan compile_plan(const rldb_load_request &request, size_t max_batch_size);

} // namespace rldb
