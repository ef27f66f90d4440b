package org.example.convc;

/** Enlarges pictures three times. Pixels are ARGB, as Bitmap.getPixels and createBitmap have them. */
public final class Enlarger implements AutoCloseable {
  public static final int SCALE = 3;

  static {
    System.loadLibrary("enlarger_jni");
  }

  private long handle;

  public Enlarger(int threads) {
    handle = create(threads);
  }

  /** Takes a while, so call it away from the main thread. */
  public synchronized int[] enlarge(int[] pixels, int width, int height) {
    if (handle == 0) throw new IllegalStateException("the enlarger is closed");
    if (width < 1 || height < 1 || pixels.length != (long) width * height) {
      throw new IllegalArgumentException(pixels.length + " pixels are not " + width + " by " + height);
    }
    final int[] large = new int[Math.multiplyExact(pixels.length, SCALE * SCALE)];
    run(handle, pixels, width, height, large);
    return large;
  }

  @Override
  public synchronized void close() {
    destroy(handle);
    handle = 0;
  }

  private static native long create(int threads);

  private static native void run(long handle, int[] pixels, int width, int height, int[] large);

  private static native void destroy(long handle);
}
