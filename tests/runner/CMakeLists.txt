gpurun_tests(job job gpurun_job)
