
/* The algorithm's own pieces, which say where a chunk of the operand comes from, and what becomes
 * of a vector of sums. Dividing a row is quicker where the compiler sees that it is not negative. */
INLINE void OWN(gather)($(parameters), int panel, int row, int chunk, $(operand)* operand) {
$(gather)}
INLINE void OWN(locate)($(parameters), int panel, int row, int chunk,
    const __global uint4** from, bool* exists) {
$(locate)}
INLINE void OWN(finish)($(parameters), int panel, int row, int vector,
    const $(sums)* sums, $(values)* values) {
  row &= INT_MAX;
$(finish)}
INLINE void OWN(store)($(parameters), int panel, int row, int vector, const $(values)* values) {
  row &= INT_MAX;
$(store)}
