// A program over operands, a vector at a time. The host prints it as `evaluate_vectors`, of what is loaded here.
#include "listing.wgsl"

// A vector of each input.
alias Vectors = array<array<Value, VECTOR>, INPUTS>;

fn load_vectors(index: Index) -> Vectors {
    var vectors: Vectors;
#each vectors[INPUT_NUMBER] = input_load(index);
    return vectors;
}
