// act MODEL [BACKEND] <observations.txt
#include <iostream>
#include <rldb.hpp>
int main(int argc, char **argv) try {
    rldb::Options options;
    if (argc > 2) options.emplace_back("backend", argv[2]);
    rldb::Policy policy(argc > 1 ? argv[1] : "policy.onnx", options);
    for (std::vector<float> observation(policy.observation_size());; std::cout << std::endl) {
        for (float &value : observation) if (!(std::cin >> value)) return 0;
        for (float value : policy.act(observation)) std::cout << value << ' ';
    }
} catch (const rldb::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
