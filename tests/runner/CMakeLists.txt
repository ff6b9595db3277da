gpurun_tests(runner . RECURSE gpurun_sweep gpurun_submit)
