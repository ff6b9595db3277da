#include "trainer/predict/messages.h"

namespace gpurun {

void describe(Fields fields, OpenModel& open) {
  fields("version", open.version);
  fields("where", open.where);
  fields("threads", open.threads);
  fields("gpu", open.gpu);
  fields("cublas", open.cublas);
  fields("cudnn", open.cudnn);
  fields("tf32", open.tf32);
  fields.payload(open.weights);
}

void describe(Fields fields, Compute& compute) {
  fields("singly", compute.singly);
  fields.payload(compute.inputs);
}

void describe(Fields fields, Computed& computed) { fields.payload(computed.outputs); }

}  // namespace gpurun
